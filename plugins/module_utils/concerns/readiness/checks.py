"""The checks that the boot chain got through."""

from __future__ import annotations

from ...base import layout
from ...base.check import Link, Rank, check
from ...base.finding import FAIL, PASS, SKIP, WARN, Finding, Outcome
from ...base.unreadable import is_recorded
from ...node_state import State
from ...system.gpus.catalog.daemons import DCGM_UNITS
from ...system.gpus.evidence import DOWN
from ...system.stored_config.catalog import DCGM, GRES, MIG
from ...system.stored_config.catalog import unit as unit_of
from ...system.systemd import unit_logs
from ...system.systemd.catalog import VENDORS_UNITS

NO_DRIVER = ("driver.not_loaded", "driver.version_mismatch")


def _failed_of_vendors(state: State) -> list[str]:
    """NVIDIA's failed units that no other check looks after. A bundle without their logs has none."""
    failing = state.unit_logs if is_recorded(state.gaps, "unit_logs") else ()
    units = [unit for unit in failing if VENDORS_UNITS.fullmatch(unit)]
    return sorted(unit for unit in units if unit not in DCGM_UNITS or DCGM not in state.parts)


def _can_fail(state: State, cause: Finding, unit: str) -> bool:
    if cause.id == "boot.broken_unit":
        return any(unit in line for line in cause.evidence)
    if cause.id in NO_DRIVER:
        return True
    area = cause.id.partition(".")[0]
    if unit in state.persistenced.all_units:
        return area == "persistenced"
    if unit == layout.DEVICES_SERVICE:
        return area in ("driver", "devices")
    if unit == layout.READY_SERVICE:
        return area in ("driver", "devices", "health", "fabric")
    if cause.id in (*DOWN, "health.smi_failed", "health.gpu_missing"):  # the later steps ask nvidia-smi
        return True
    return (unit == unit_of(GRES) and area == MIG) or unit == unit_of(area)


def _units_follow(state: State, link: Link) -> bool:
    # One finding names them all, so it stays a cause while one of them has none.
    ours = {*state.systemd.own_units, *state.persistenced.all_units}
    failed = [unit for unit in ours if state.systemd.active.get(unit) == "failed"]
    if not failed:  # so it is one of NVIDIA's other services
        return link.cause.id in NO_DRIVER
    failures = [each for each in link.faults if each.status == FAIL]
    explained = all(any(_can_fail(state, each, unit) for each in failures) for unit in failed)
    return explained and any(_can_fail(state, link.cause, unit) for unit in failed)


def _only_the_wait_failed(state: State, finding: Finding, action: str) -> bool:
    """With no other fault to explain it, its cause is gone. Any other unit may well fail again."""
    ours = {*state.systemd.own_units, *state.persistenced.all_units}
    return {unit for unit in ours if state.systemd.active.get(unit) == "failed"} == {layout.READY_SERVICE}


@check(
    "boot.failed_unit",
    mended_by="start the gpunode units",
    mended_if=_only_the_wait_failed,
    rank=Rank.SYMPTOM,
    explains=["boot.not_ready"],
    follows_if=_units_follow,
)
def failed_units(state: State) -> Outcome:
    """One of the collection's units, or one that runs nvidia-persistenced, has failed. It is a warning
    for a unit of DCGM, MPS, MIG or the vGPU licence that the collection did not set up.
    """
    if not state.systemd.running:
        return Outcome(SKIP, "systemd is not running.")
    gpu_units = {*state.systemd.own_units, *state.persistenced.all_units}
    if failed := sorted(unit for unit in gpu_units if state.systemd.active.get(unit) == "failed"):
        evidence = [*failed, *unit_logs.quoted(state, *failed)]
        fix = unit_logs.known_fix(state, *failed) or unit_logs.mend_and_restart(state, failed[0])
        return Outcome(FAIL, "A GPU unit has failed.", evidence, fix)
    others = _failed_of_vendors(state)
    if not others:
        return Outcome(PASS, "No GPU unit has failed.")
    evidence = [*others, *unit_logs.quoted(state, *others)]
    retire = f"systemctl disable --no-reload --now {others[0]}; systemctl reset-failed {others[0]}"
    fix = f"{unit_logs.mend_and_restart(state, others[0])} If the node does not need the unit, run `{retire}`."
    return Outcome(WARN, "One of NVIDIA's services has failed.", evidence, fix)


def _target_held_up(state: State, link: Link) -> bool:
    # The target needs only the collection's own units.
    own_failed = any(state.systemd.active.get(unit) == "failed" for unit in state.systemd.own_units)
    return link.cause.id != "boot.failed_unit" or own_failed


@check("boot.not_ready", mended_by="start the gpunode units", rank=Rank.SYMPTOM, follows_if=_target_held_up)
def ready(state: State) -> Outcome:
    """`gpunode-ready.target` is not active (a warning)."""
    target = layout.READY_TARGET
    if not state.systemd.running or target not in state.systemd.own_units or not state.has_driver:
        return Outcome(SKIP, f"{target} is not in use here.")
    if state.systemd.active.get(target) == "active":
        return Outcome(PASS, f"{target} is active.")
    if target in state.systemd.jobs:
        return Outcome(SKIP, f"The start of {target} is still queued.")
    evidence = [f"{unit} is {state.systemd.active.get(unit, 'inactive')}" for unit in state.systemd.own_units]
    fix = f"Mend the other findings, then `systemctl start {target}`."
    return Outcome(WARN, f"{target} is not active.", evidence, fix)
