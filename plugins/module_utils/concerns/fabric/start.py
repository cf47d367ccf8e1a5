"""Whether Fabric Manager and IMEX may start: the one answer for a run, for every boot and for the doctor."""

from __future__ import annotations

from dataclasses import replace
from typing import Collection

from ...base import layout
from ...node_state import State
from ...system.gpus.catalog.fabric import BRIDGE_MODULES, IMEX, MANAGER, NVLSM, NVLSM_PROGRAM, SERVICES
from ...system.gpus.fabric_needs import for_hardware
from ...system.steps.steps import Run, Step, start_unit, systemctl
from .state import FabricUnit

# Longer than the 720 s after which the unit gives up. IMEX may wait for its peers for ever, and we do not.
START_TIMEOUTS = {MANAGER: 900, IMEX: 60}
# GPUs register only after Fabric Manager has started, and the readiness target may be active from before.
AWAIT_GPUS = Run((layout.COMMAND, "wait"), 180, optional=True)


def objection(state: State, component: str) -> str:
    """Why a start could only fail; empty if there is no reason."""
    fabric = state.fabric
    if component not in for_hardware(state):
        return f"this machine has no {'NVSwitch' if component == MANAGER else 'GB200 or GB300'}"
    if not state.has_driver:
        return "there is no driver"
    made_for, driver = fabric.installed.get(component), state.driver.loaded_version or state.driver.library_version
    if made_for and driver and made_for != driver:
        return f"it is made for driver {made_for}, and the driver in use is {driver}"
    if component == IMEX:
        return fabric.imex_lacks and f"it has no list of nodes in {fabric.imex_lacks}"
    if fabric.bridges and NVLSM not in fabric.installed:
        return f"NVLink 5 needs NVLSM, and there is no {NVLSM_PROGRAM}"
    missing = [name for name in BRIDGE_MODULES if name not in fabric.bridge_modules]
    if fabric.bridges and missing:
        return f"NVLink 5 needs modules that are not loaded: {', '.join(missing)}"
    return ""


def joined(state: State) -> list[str]:
    """The GPUs that have registered with a Fabric Manager, which lasts until their reset. A100 does not register."""
    return [gpu.address for gpu in state.smi.gpus if gpu.fabric_state == "Completed"]


def is_on_its_way(state: State) -> bool:
    """Whether Fabric Manager is starting, or queued to."""
    return state.fabric.unit(MANAGER).status == "activating" or SERVICES[MANAGER].unit in state.systemd.jobs


def _is_startable(state: State, component: str) -> bool:
    unit = state.fabric.unit(component)
    ours = unit.gated and not unit.masked and bool(unit.file)
    return ours and not state.fabric.is_running(component) and not objection(state, component)


def awaits_reset(state: State) -> bool:
    """Whether our Fabric Manager is down under GPUs that have joined it.

    NVIDIA's guide has them reset before it starts again. Without that they report success, and NVLink multicast fails.
    """
    return _is_startable(state, MANAGER) and not is_on_its_way(state) and bool(joined(state))


def once_installed(state: State, components: Collection[str]) -> State:
    """The node with these programs of the fabric, and the drop-ins that the role then gives their units."""
    fabric, new = state.fabric, [each for each in components if each not in state.fabric.installed]
    units = {each: FabricUnit(file=SERVICES[each].unit, gated=True) for each in new if each in SERVICES}
    installed = {**fabric.installed, **dict.fromkeys(components, "")}
    return replace(state, fabric=replace(fabric, installed=installed, units={**fabric.units, **units}))


def load_modules(state: State) -> list[Step]:
    fabric = state.fabric
    if not fabric.bridges or not fabric.unit(MANAGER).gated or state.fabric.is_running(MANAGER):
        return []
    return [Run(("modprobe", name), optional=True) for name in BRIDGE_MODULES if name not in fabric.bridge_modules]


def start_services(state: State) -> list[Step]:
    """Starts the services that are down. Nothing is stopped or restarted: jobs on the fabric would end."""
    steps: list[Step] = []
    for component, service in SERVICES.items():
        unit = state.fabric.unit(component)
        if not unit.gated or unit.masked or not unit.file or (component == MANAGER and awaits_reset(state)):
            continue
        if unit.status == "failed":
            steps.append(systemctl("reset-failed", service.unit))
        awaits_peers = component == IMEX and unit.status == "activating"
        if _is_startable(state, component) and not awaits_peers:
            steps += start_unit(state, service.unit, START_TIMEOUTS[component], optional=component == IMEX)
            if component == MANAGER:
                steps.append(AWAIT_GPUS)
    return steps
