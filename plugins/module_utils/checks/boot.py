"""Did the boot chain get through?"""

from __future__ import annotations

import shlex

from ..catalog import layout
from ..catalog.boot_steps import STANDBY_SERVICE
from ..state.node import State
from .finding import FAIL, PASS, SKIP, WARN, Finding
from .registry import finds


@finds("boot.failed_unit", explains=["boot.not_ready"])
def failed_units(state: State) -> Finding:
    """One of the collection's units, or one that runs nvidia-persistenced, has failed."""
    name, found = "boot.failed_unit", state.persistenced
    if not state.systemd.running:
        return Finding(name, SKIP, "systemd is not running.")
    gpu_units = {*state.systemd.own_units, STANDBY_SERVICE, *found.roles, *(each.unit for each in found.owners)}
    failed = sorted(unit for unit in gpu_units if state.systemd.active.get(unit) == "failed")
    if not failed:
        return Finding(name, PASS, "No GPU unit has failed.")
    unit = shlex.quote(failed[0])
    fix = f"`journalctl -b -u {unit}` has the reason. Mend that, then run `systemctl restart {unit}`."
    return Finding(name, FAIL, "A GPU unit has failed.", failed, fix)


@finds("boot.not_ready")
def ready(state: State) -> Finding:
    """`gpunode-ready.target` is not active (a warning)."""
    name, target = "boot.not_ready", layout.READY_TARGET
    if not state.systemd.running or target not in state.systemd.own_units or not state.has_driver:
        return Finding(name, SKIP, f"{target} is not in use here.")
    if state.systemd.active.get(target) == "active":
        return Finding(name, PASS, f"{target} is active.")
    if target in state.systemd.jobs:
        return Finding(name, SKIP, f"The start of {target} is still queued.")
    evidence = [f"{unit} is {state.systemd.active.get(unit, 'inactive')}" for unit in state.systemd.own_units]
    return Finding(
        name, WARN, f"{target} is not active.", evidence, f"Mend the other findings, then `systemctl start {target}`."
    )
