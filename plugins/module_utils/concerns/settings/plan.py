"""The plan of the role nvidia_settings: the stored config and its unit, or their removal."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Sequence

from ...base import values
from ...base.changes import RemoveFile
from ...base.errors import NodeError
from ...base.layout import awaits
from ...base.plan import Plan, RunNeeds
from ...node_state import State
from ...system.gpus import gpu_choice
from ...system.gpus.gpu_choice import matching
from ...system.processes.gpu_work import gpu_work
from ...system.role_variables import Context, OptionalVariables, Values, names
from ...system.stored_config.catalog import SETTINGS, config_path
from ...system.stored_config.files import boot_order, no_files, stored, unit_files
from ..mig import layout
from ..mig.config import earlier_layout, parse_layout
from ..mig.state import Entry
from . import catalog, changes, harm
from .config import Rule, rules, to_store

PREFIX = "nvidia_settings_"
TIMEOUT = 240


@dataclass(frozen=True)
class SettingsPlan(Plan):
    rules: Sequence[Rule] = ()

    def needs(self) -> RunNeeds:
        return RunNeeds.of_boot_step(bool(self.files), configure=bool(self.files), as_stored=True, final=True)

    def provides(self) -> dict[str, Any]:
        return {"settings_change": bool(self.files), "settings_rules": list(self.rules)}


def _earlier(state: State) -> list[Rule]:
    try:
        return rules(state.stored_config(SETTINGS))
    except NodeError:  # the doctor reports it
        return []


def _refuse_mode_under_mig(state: State, found: Sequence[Rule], entries: Sequence[Entry]) -> None:
    selectors = [name for rule in found for name in rule["gpus"]] + [name for each in entries for name in each.gpus]
    seen = state if state.smi.status == "ok" else layout.from_the_bus(state, selectors)
    if not seen:
        return
    setting_it = [rule for rule in found if catalog.COMPUTE in rule]
    modes = {gpu.address: rule[catalog.COMPUTE] for rule in setting_it for gpu in matching(seen, rule["gpus"])}
    for address, entry in layout.assigned(seen, entries, strict=False).items():
        mode = modes.get(address, catalog.DEFAULT)
        if entry.enabled and mode != catalog.DEFAULT:
            raise NodeError(
                f"GPU {address} would have both MIG and the compute mode {mode}, which MIG does not support. "
                f"Give it `compute_mode: default` in {PREFIX}per_gpu, or leave it out of the MIG layout."
            )


def _require_no_harm(state: State, wanted: Sequence[Rule], variables: Values) -> None:
    if not gpu_work(state) or variables["image"] or variables["interrupt_jobs"] or state.smi.status != "ok":
        return
    try:
        targets = changes.targets(state, wanted, exclusive=True)
    except NodeError:  # of a config that does not fit, nothing is set
        return
    harm.require_none(state, targets)


def plan(state: State, variables: Values) -> SettingsPlan:
    enabled = values.switch(f"{PREFIX}enabled", variables[f"{PREFIX}enabled"])
    found = [] if enabled is False else rules(variables, PREFIX)
    live, cut = not variables["image"], parse_layout("nvidia_mig_layout", variables.get("mig_layout", []))
    if not found and enabled is None:
        if live and SETTINGS in state.parts:
            _refuse_mode_under_mig(state, _earlier(state), cut)
            if state.systemd.active.get(catalog.UNIT) != "active":  # the run starts it
                _require_no_harm(state, _earlier(state), variables)
        return SettingsPlan()
    _require_no_harm(state, found, variables)
    if not found:
        # A removal may have been cut short, or have come while the GPUs did not answer.
        owed = [RemoveFile(config_path(SETTINGS))] if state.tuned.owned or state.tuned.ecc_before else []
        return SettingsPlan(files=no_files(state, SETTINGS) or owed)
    if live:
        _refuse_mode_under_mig(state, found, cut or earlier_layout(state))
    if live and state.smi.status == "ok":
        changes.targets(state, found)  # so that a config that these GPUs cannot meet is never stored
    order = boot_order(state, variables)
    vendors = awaits(each for each in catalog.VENDOR_UNITS if order.add(each, catalog.UNIT))
    units = unit_files(state, variables, SETTINGS, TIMEOUT, awaits=vendors)
    return SettingsPlan(rules=found, files=[stored(SETTINGS, to_store(found)), *units])


class Variables(OptionalVariables):
    concern, role = "settings", "nvidia_settings"
    recorded = names(
        role, "gpus power_limit application_clocks locked_clocks locked_memory_clocks ecc compute_mode per_gpu"
    )
    stored = names(role, "enabled")

    def unrecorded(self, context: Context) -> Values:
        try:
            found = rules(context.state.stored_config(self.concern))
        except NodeError:  # the doctor reports it, and the role replaces it
            return {}
        # The stored rules do not say whether the first came from the plain variables. Its GPUs tell.
        chosen = gpu_choice.selectors("nvidia_settings_gpus", context.given.get("nvidia_settings_gpus"))
        only_plain = len(found) == 1 and "nvidia_settings_per_gpu" not in context.given
        plain = found.pop(0) if found and (only_plain or found[0]["gpus"] in ([gpu_choice.ALL], chosen)) else {}
        return {f"{self.role}_{name}": value for name, value in {**plain, "per_gpu": found}.items()}

    def to_record(self, plan: Any, variables: Values, told: Values, former: Values | None) -> Values | None:
        if not plan.files:
            return None
        return told if plan.rules else {}
