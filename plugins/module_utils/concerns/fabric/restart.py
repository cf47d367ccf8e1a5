"""Whether a start of Fabric Manager would set the switches up anew under running jobs."""

from __future__ import annotations

from typing import Any

from ...base.errors import NodeError
from ...node_state import State
from ...system.gpus import fabric_needs
from ...system.gpus.catalog.fabric import MANAGER
from ...system.processes import gpu_work
from . import start

UNREGISTERED = {"Not Started", "In Progress"}


def _would_start(state: State) -> bool:
    unit = state.fabric.unit(MANAGER)
    if unit.masked or start.is_on_its_way(state) or state.fabric.is_running(MANAGER) or start.joined(state):
        return False
    if MANAGER not in state.fabric.installed:  # the run installs it, unless a container brings the driver
        return MANAGER in fabric_needs.for_hardware(state) and state.driver.root == "/"
    return bool(unit.file) and not start.objection(state, MANAGER)


def harm(state: State) -> str:
    """Why Fabric Manager must stay down, if it must. Under GPUs that have joined one, no run starts it anyway."""
    jobs = gpu_work.gpu_work(state)
    # CUDA does not start on GPUs that have not joined the fabric, so whoever holds those only waits for it.
    states = {gpu.fabric_state for gpu in state.smi.gpus}
    only_waiting = bool(states) and states <= UNREGISTERED
    if not jobs or only_waiting or not _would_start(state):
        return ""
    return gpu_work.refusal(jobs, "start Fabric Manager, which sets the NVSwitches up anew", gpu_work.DRAIN_FIRST)


def require_no_restart(state: State, variables: dict[str, Any]) -> None:
    if variables["image"] or variables["interrupt_jobs"] or fabric_needs.enabled(variables) is False:
        return
    if reason := harm(state):
        raise NodeError(reason)
