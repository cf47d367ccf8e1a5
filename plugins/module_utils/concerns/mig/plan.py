"""The plan of the role nvidia_mig: its unit, the layout for the module, and the config to store afterwards."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, replace
from typing import Any, Mapping, Sequence

from ...base import values
from ...base.changes import Change
from ...base.errors import NodeError
from ...base.plan import Plan, RunNeeds
from ...node_state import State
from ...system.gpus import gpu_choice
from ...system.processes.gpu_work import jobs_on, require_no_jobs
from ...system.role_variables import RoleVariables
from ...system.stored_config import files
from ...system.stored_config.catalog import GRES, MIG
from . import catalog, change, layout
from .config import as_data, earlier_layout, parse_layout
from .state import Board, Entry


@dataclass(frozen=True)
class MigPlan(Plan):
    layout: Sequence[Mapping[str, Any]] = ()  # for the module nvidia_mig
    stored: Sequence[Change] = ()  # the stored layout's change, made only once the GPUs have taken it
    try_first: bool = False
    absent: bool = False
    drain: bool = False  # the facts miss a suffix such as +me, so the preflight may still call the drain off
    drained_earlier: bool = False
    has_gres: bool = False

    def needs(self) -> RunNeeds:
        drains = self.drain or self.drained_earlier
        return RunNeeds.of_boot_step(
            bool(self.files),
            preflight=self.try_first,
            configure=bool(self.files),
            finish=drains,
            drain=drains,
            as_stored=not (self.stored or self.try_first or drains),
            final=True,
            concerns=["gres"] if drains and self.has_gres else [],  # the node must not return with the old gres.conf
        )

    def provides(self) -> dict[str, Any]:
        return {"mig_layout": list(self.layout)}


def _fit_without_driver(state: State, wanted: Sequence[Entry]) -> None:
    if seen := layout.from_the_bus(state, (name for entry in wanted for name in entry.gpus)):
        chosen = layout.assigned(seen, wanted, strict=False)
        boards = (Board(gpu, index, seen.own_gpus[index].device_id) for index, gpu in enumerate(seen.smi.gpus))
        change.placed([each for each in boards if each.gpu.address in chosen], chosen)


def _absent(state: State, image: bool) -> MigPlan:
    # The config outlasts the unit, so that a run which is cut short leaves the next one the GPUs to give back.
    *unit, config = files.no_files(state, MIG)
    sees_gpus = state.smi.status == "ok" and not image
    if state.mig_managers:  # the GPUs stay as they are, for that manager
        off = []
    elif sees_gpus:
        off = _released(state, [])
    else:
        off = [replace(each, enabled=False, devices={}) for each in earlier_layout(state) if each.enabled]
    return MigPlan(files=unit, stored=[config], layout=as_data(off), try_first=sees_gpus and bool(off), absent=True)


def _released(state: State, wanted: Sequence[Entry]) -> list[Entry]:
    """An entry that turns MIG off on the GPUs that the stored layout cut and this one no longer chooses."""
    kept = layout.assigned(state, wanted, strict=False)
    before = layout.assigned(state, earlier_layout(state), strict=False)
    dropped = tuple(address for address, entry in before.items() if entry.enabled and address not in kept)
    return [Entry(dropped, enabled=False)] if dropped else []


def _require_no_jobs(state: State, entries: Sequence[Entry]) -> None:
    # This also sees a job that has only opened its GPU so far, which nvidia-smi does not list.
    busy = [gpu for gpu, __ in layout.differing(state, entries) if jobs_on(state, [gpu])]
    addresses = ", ".join(gpu.address for gpu in busy)
    require_no_jobs(jobs_on(state, busy), f"The MIG layout of GPU {addresses} would change")


def plan(state: State, variables: dict[str, Any]) -> MigPlan:
    planned = _plan(state, variables)
    if variables["image"]:
        return planned
    may_drain = bool(values.switch("nvidia_mig_drain", variables.get("nvidia_mig_drain")))
    # A unit that is down is started, and restores the stored layout.
    restores = not planned.files and state.systemd.active.get(catalog.UNIT) != "active"
    entries = earlier_layout(state) if restores else parse_layout("nvidia_mig_layout", list(planned.layout))
    # The role then does it, since the unit would start only after gres.conf was written for the GPUs as they are.
    if (
        restores
        and catalog.UNIT in state.systemd.own_units
        and not state.mig_managers
        and layout.differing(state, entries)
    ):
        with contextlib.suppress(NodeError):  # a GPU may be gone. The unit then fails, and the doctor says why
            planned = _plan(state, {**variables, "nvidia_mig_layout": as_data(entries)})
    if not variables["interrupt_jobs"]:
        _require_no_jobs(state, entries)
    return replace(
        planned,
        drain=may_drain and planned.try_first,
        drained_earlier=bool(state.pending.mig_drain),
        has_gres=GRES in state.parts,
    )


def _plan(state: State, variables: dict[str, Any]) -> MigPlan:
    enabled, image = values.switch("nvidia_mig_enabled", variables["nvidia_mig_enabled"]), variables["image"]
    if enabled is False:
        return _absent(state, image) if MIG in state.parts else MigPlan()
    wanted = parse_layout("nvidia_mig_layout", variables["nvidia_mig_layout"] or [])
    if enabled and not wanted:
        raise NodeError("nvidia_mig_enabled is true, but neither nvidia_mig_layout nor nvidia_mig_parted_file is set.")
    if not wanted:
        return MigPlan()
    if state.mig_managers:
        raise NodeError(change.rivalry(state.mig_managers))
    sees_gpus = state.smi.status == "ok" and not image
    chosen = layout.assigned(state, wanted) if sees_gpus else {}
    if not sees_gpus and not image:
        _fit_without_driver(state, wanted)
    is_new = wanted != earlier_layout(state)
    differs = any(layout.difference(gpu, chosen[gpu.address]) for gpu in gpu_choice.matching(state, list(chosen)))
    return MigPlan(
        files=files.unit_files(state, variables, MIG, catalog.BOOT_TIMEOUT),
        stored=[files.stored(MIG, {"layout": as_data(wanted)})] if is_new else [],
        layout=as_data(_released(state, wanted) + wanted),
        try_first=sees_gpus and (is_new or differs),
        notes=["The MIG layout chooses no GPU here that has MIG."] if sees_gpus and not chosen else [],
    )


class Variables(RoleVariables):
    files = ("nvidia_mig_parted_file",)  # and none is kept: the stored layout stays in force until another is given
