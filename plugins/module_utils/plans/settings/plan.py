"""The role's plan: the stored wish and its unit, or their removal."""

from __future__ import annotations

from typing import Any, Sequence

from ...catalog import boot_steps, settings
from ...catalog.parts import SETTINGS, unit, wish_path
from ...errors import NodeError
from ...state.mig import Entry
from ...state.node import State
from .. import files, parts, values
from ..gpu_choice import matching
from ..gpu_work import gpu_work
from ..mig import layout
from ..mig import plan as mig_plan
from . import changes, harm
from .wishes import Rule, rules, to_store

PREFIX = "nvidia_settings_"
TIMEOUT = 240


def _earlier(state: State) -> list[Rule]:
    try:
        return rules(state.wish(SETTINGS))
    except NodeError:  # the doctor reports it
        return []


def _refuse_mode_under_mig(state: State, found: Sequence[Rule], entries: Sequence[Entry]) -> None:
    selectors = [name for each in (*(rule["gpus"] for rule in found), *(one.gpus for one in entries)) for name in each]
    seen = state if state.smi.status == "ok" else mig_plan.from_the_bus(state, selectors)
    if not seen:
        return
    setting_it = [rule for rule in found if settings.COMPUTE in rule]
    modes = {gpu.address: rule[settings.COMPUTE] for rule in setting_it for gpu in matching(seen, rule["gpus"])}
    for address, entry in layout.assigned(seen, entries, strict=False).items():
        mode = modes.get(address, settings.DEFAULT)
        if entry.enabled and mode != settings.DEFAULT:
            raise NodeError(
                f"GPU {address} would have both MIG and the compute mode {mode}, which MIG does not support. "
                f"Give it `compute_mode: default` in {PREFIX}per_gpu, or leave it out of the MIG layout."
            )


def _require_no_harm(state: State, wanted: Sequence[Rule], wishes: dict[str, Any]) -> None:
    if not gpu_work(state) or wishes["image"] or wishes["interrupt_jobs"] or state.smi.status != "ok":
        return
    try:
        targets = changes.targets(state, wanted, exclusive=True)
    except NodeError:  # of a wish that does not fit, nothing is set
        return
    harm.require_none(state, targets)


def plan(state: State, wishes: dict[str, Any]) -> dict[str, Any]:
    enabled = values.switch(f"{PREFIX}enabled", wishes[f"{PREFIX}enabled"])
    found = [] if enabled is False else rules(wishes, PREFIX)
    live, cut = not wishes["image"], layout.entries("nvidia_mig_layout", wishes.get("mig_layout", []))
    if not found and enabled is None:
        if live and SETTINGS in state.parts:
            _refuse_mode_under_mig(state, _earlier(state), cut)
            if state.systemd.active.get(unit(SETTINGS)) != "active":  # the run starts it
                _require_no_harm(state, _earlier(state), wishes)
        return {"rules": [], "files": []}
    _require_no_harm(state, found, wishes)
    if not found:
        # A removal may have been cut short, or have come while the GPUs did not answer.
        owed = [files.absent(wish_path(SETTINGS))] * bool(state.tuned.owned or state.tuned.ecc_before)
        return {"rules": [], "files": parts.no_files(state, SETTINGS) or owed}
    if live:
        _refuse_mode_under_mig(state, found, cut or mig_plan.earlier(state))
    if live and state.smi.status == "ok":
        changes.targets(state, found)  # so that a wish that these GPUs cannot meet is never stored
    order = parts.boot_order(state, wishes["consumers"])
    awaits = boot_steps.awaits(each for each in settings.VENDOR_UNITS if order.add(each, unit(SETTINGS)))
    units = parts.unit_files(state, wishes["consumers"], SETTINGS, TIMEOUT, awaits=awaits)
    return {"rules": found, "files": [parts.stored(SETTINGS, to_store(found)), *units]}
