"""What the units run that load the modules and make the device nodes."""

from dataclasses import replace

from ...base import layout
from ...base.errors import NodeError
from ...base.host import Host
from ...base.output import say
from ...node_state import State
from ...system.gpus import devices
from ...system.gpus.apply.arrival import await_devices
from ...system.gpus.probe import hardware, pci
from ...system.kernels.probe import kernels
from ...system.steps.apply.perform import Stages, await_units

COMPANIONS_TIMEOUT = 10


def _stages(host: Host) -> Stages:
    """No step changes the installed kernels, so modinfo and the boot loader's files are read once."""
    installed = kernels.probe(host)

    def probe() -> State:
        return hardware.filled(State(live=host.live), {**hardware.probes(host, None), "kernels": lambda __: installed})

    return Stages(host, probe)


def detect(host: Host) -> int:
    """Leaves the flag that the later units take as their condition, and makes the devices.

    A vendor's unit that loads the module is first.
    """
    await_devices(host)
    if pci.probe(host)[0] and await_units(host, layout.LOADER_TIMEOUT, lambda: host.exists("/sys/module/nvidia")):
        await_units(host, COMPANIONS_TIMEOUT)
    stages = _stages(host)
    if not devices.is_wanted(stages.state):
        say("No NVIDIA GPU, or no driver for it: the GPU units are skipped.")
        return layout.SKIP_UNIT
    host.write(layout.GPUS_PRESENT, b"")
    make_devices(stages)
    host.write(layout.GPUS_PRESENT, b"devices made\n")
    return 0


def choose_type(host: Host) -> int:
    stages = Stages(host, lambda: hardware.gather_facts(host))
    stages.run(devices.choose_type)
    say("The GPUs need the proprietary modules." if stages.done else "The installed modules stay in force.")
    return 0


def follow_kernels(host: Host) -> int:
    from ..driver.apply import proprietary_modules  # here, to spare a boot

    proprietary_modules.follow_kernels(host)
    return 0


def make_devices(stages: Stages) -> int:
    from .checks import usable  # here, to spare the other steps

    stages.run(*devices.STAGES)
    say("\n".join(stages.done) or "Modules and device nodes were in place.")
    if obstacles := usable.obstacles(stages.state):
        from ...base.report import problems

        raise NodeError("\n".join(problems(obstacles)))
    return 0


def load_peermem(host: Host) -> int:
    from . import activation, probe  # here, to spare the other steps

    stages = Stages(host, lambda: replace(hardware.gather_facts(host), peermem=probe.peermem(host)))
    stages.run(activation.load_peermem)
    loaded = "nvidia_peermem" in stages.state.driver.loaded_modules
    why = "" if stages.state.peermem.rdma else " There is no RDMA stack."
    say(f"nvidia-peermem is {'' if loaded else 'not '}loaded.{why}")
    return 0  # jobs run without it, so a failure is the doctor's to report


STEPS = {
    "compile": lambda __: 0,  # `bytecode` has done it by now
    "detect": detect,
    "module-type": choose_type,
    "follow-kernels": follow_kernels,
    "devices": lambda host: make_devices(_stages(host)),
    "peermem": load_peermem,
}
