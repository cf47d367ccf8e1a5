"""What the units of Fabric Manager and IMEX run."""

from functools import partial

from ...base.host import Host
from ...base.layout import JOB_TIMEOUT, SKIP_UNIT
from ...base.output import say
from ...node_state import State
from ...system.gpus.catalog.fabric import JOINED_EARLIER, MANAGER, SERVICES, TITLES
from ...system.gpus.fabric_needs import for_hardware
from ...system.gpus.probe import hardware, pci
from ...system.steps.apply.perform import Stages, await_jobs
from ...system.systemd.probe.unit_files import Units
from ..persistenced.boot import await_daemon
from . import start
from .probe import with_fabric
from .state import Fabric


def _stages(host: Host) -> Stages:
    units = Units(host)
    return Stages(host, lambda: with_fabric(host, hardware.gather_facts(host), units))


def _on_the_bus(host: Host) -> State:
    """Enough to tell which programs the hardware needs. None is run for it."""
    gpus, switches = pci.probe(host)
    return State(gpus=gpus, nvswitches=switches, fabric=Fabric(bridges=pci.nvlink5_bridges(host, gpus)))


def _note_restart(host: Host, state: State) -> None:
    """Notes for the doctor the GPUs that had joined before. The start goes on: a node is no better off without."""
    state = hardware.with_smi(host, state)
    if state.smi.status != "ok":
        host.remove(JOINED_EARLIER)
        return
    joined = start.joined(state)
    host.write(JOINED_EARLIER, " ".join(joined).encode())
    if joined:
        say("The GPUs were not reset since an earlier Fabric Manager ran, so NVLink multicast is likely to fail.")


def admit(host: Host, component: str) -> int:
    """The condition of a component's unit, which skips it where its start could only fail."""
    on_the_bus = _on_the_bus(host)
    stages = _stages(host) if component in for_hardware(on_the_bus) else Stages(host, lambda: on_the_bus)
    if component == MANAGER:
        stages.run(start.load_modules)
    if reason := start.objection(stages.state, component):
        say(f"{TITLES[component]} is not started: {reason}.")
        return SKIP_UNIT
    # systemd forgets the times of a unit that it unloads, and the note of an earlier start must not stay.
    found = stages.state.fabric
    if component == MANAGER and (found.unit(MANAGER).pause is not None or found.joined_earlier is not None):
        _note_restart(host, stages.state)
    return await_daemon(host)


def await_manager(host: Host) -> None:
    """Waits for Fabric Manager's unit. That waits for the network, which must not use up the wait for the GPUs."""
    if MANAGER in for_hardware(_on_the_bus(host)):
        await_jobs(host, [SERVICES[MANAGER].unit], JOB_TIMEOUT)


STEPS = {f"fabric-{component}": partial(admit, component=component) for component in SERVICES}
