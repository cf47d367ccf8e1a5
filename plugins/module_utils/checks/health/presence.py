"""Is every GPU there, and could the driver start it?"""

from __future__ import annotations

from ...catalog import machines, xids
from ...plans.census import if_intended
from ...state.health import Event
from ...state.node import State
from ..finding import FAIL, PASS, SKIP, Finding, shortened
from ..registry import finds
from .common import (
    GPU_IS_DOWN,
    all_answer,
    answers,
    before_this_driver,
    health,
    logged,
    no_cause_logged,
    not_in_log,
    quoted,
)

POWER_CYCLE = (
    "Drain the node and power-cycle it; in a cloud, stop and start the instance, which moves it to other hardware. "
    "If it happens again, have the GPU, its power and its slot checked."
)
FEWER_GPUS = ("fabric.not_running", "fabric.not_registered", "health.cuda_failed", "boot.failed_unit")
MODULE_TYPE = "Provision with nvidia_driver_module_type: {}, then reboot."
INIT_FIXES = {
    "power": "Switch the machine off, and connect all of the GPU's power cables.",
    "needs_open": MODULE_TYPE.format("open"),
    "needs_proprietary": MODULE_TYPE.format("proprietary"),
}


def _counts(state: State) -> str:
    expected = _expected(state)[0]
    listed = len(state.smi.gpus) if state.smi.status == "ok" else "unknown"
    return f"GPUs: {f'{expected} expected, ' * bool(expected)}{len(state.gpus)} on the PCI bus, {listed} in nvidia-smi"


def _expected(state: State) -> tuple[int, str]:
    """A virtual machine may be given switches and only some of their GPUs."""
    machine = health(state).machine_type
    if state.nvswitches and any(gpu.condition.virtualization == "None" for gpu in state.smi.gpus):
        return max((machines.least_gpus(machine), machine), (machines.GPUS_WITH_SWITCHES, "a board with NVSwitches"))
    return machines.least_gpus(machine), machine


def _unmended(state: State, *kinds: str) -> list[Event]:
    """Failures to start a GPU that is still down, and has not run since. With a version mismatch, none answers."""
    if state.driver.loaded_version not in ("", state.driver.library_version):
        return []
    own = {gpu.address for gpu in state.own_gpus}
    last_xid = {event.address: event.order for event in logged(state, "xid") if event.code not in xids.AT_START}
    return [
        event
        for event in logged(state, *kinds)
        if event.address in own and not answers(state, event.address) and event.order > last_xid.get(event.address, -1)
    ]


@finds(
    "health.off_the_bus",
    explains=[
        *GPU_IS_DOWN,
        "driver.not_loaded",
        "health.too_few_gpus",
        "health.gpus_gone",
        "health.init_failed",
        "health.xid",
        "health.sxid",
        "health.reset_required",
    ],
    seen_as=[
        "GPU has fallen off the bus",
        "Unable to determine the device handle for GPU",
        "GPU is lost. Reboot the system to recover this GPU",
        "lspci shows (rev ff)",
    ],
)
def off_the_bus(state: State) -> Finding:
    """A GPU has fallen off the PCI bus (Xid 79)."""
    name = "health.off_the_bus"
    falls = [each for each in logged(state, "xid", "fell") if each.kind == "fell" or each.code == xids.OFF_THE_BUS]
    evidence = [
        *(
            f"{each.address}: {quoted(each)}"
            for each in falls
            if not (before_this_driver(state, each) and answers(state, each.address))
        ),
        *(f"{address}: its PCI configuration reads as all ones" for address in health(state).silent),
        *(f"{gpu.address}: nvidia-smi says that it is lost" for gpu in state.smi.gpus if gpu.condition.lost),
    ]
    if evidence:
        return Finding(name, FAIL, "A GPU has fallen off the bus.", [*shortened(evidence), _counts(state)], POWER_CYCLE)
    return not_in_log(name, state, "No GPU has fallen off the bus.")


@finds(
    "health.too_few_gpus",
    explains=[*FEWER_GPUS, "health.gpus_gone"],
    seen_as=["nvidia-smi and lspci show 7 of 8 GPUs"],
)
def too_few(state: State) -> Finding:
    """The PCI bus has fewer GPUs than this EC2 instance type, DGX or board with NVSwitches is built with."""
    name, (expected, machine) = "health.too_few_gpus", _expected(state)
    if not expected:
        return Finding(name, SKIP, "Nothing says how many GPUs this machine should have.")
    if len(state.gpus) >= expected:
        return Finding(name, PASS, f"The PCI bus has the GPUs of {machine}.")
    evidence = [_counts(state), f"present: {', '.join(gpu.address for gpu in state.gpus) or 'none'}"]
    return Finding(name, FAIL, f"GPUs are missing: {machine} has {expected}.", evidence, POWER_CYCLE)


@finds(
    "health.gpus_gone",
    explains=[*FEWER_GPUS, "devices.gres_conf"],
    seen_as=["lspci shows no NVIDIA GPU on a node that had some"],
)
def gone(state: State) -> Finding:
    """The PCI bus has fewer GPUs than this machine has had, by its own record or by its `gres.conf`."""
    name, census = "health.gpus_gone", state.census
    if not census.expected:
        return Finding(name, SKIP, "There is no record of the GPUs that this machine has had.")
    if len(state.gpus) >= census.expected:
        return Finding(name, PASS, "The PCI bus has as many GPUs as it has had.")
    present = {gpu.address for gpu in state.gpus}
    evidence = [f"{census.source} has {census.expected}"]
    evidence += [f"not on the bus: {address}" for address in census.addresses if address not in present]
    summary = f"GPUs are gone: this machine had {census.expected}, and the PCI bus has {len(present)}."
    return Finding(name, FAIL, summary, shortened(evidence), f"{POWER_CYCLE} {if_intended(state)}")


@finds(
    "health.bar_unassigned",
    explains=[*GPU_IS_DOWN, "driver.not_loaded", "health.init_failed"],
    seen_as=["This PCI I/O region assigned to your NVIDIA device is invalid", "NVRM: BAR1 is 0M @ 0x0"],
)
def bar_unassigned(state: State) -> Finding:
    """The firmware or the kernel gave a GPU no address range for its memory."""
    name, events = "health.bar_unassigned", _unmended(state, "bar")
    if not events:
        return no_cause_logged(name, state, "No GPU lacks an address range.", all_answer(state))
    fix = (
        "Switch on Above 4G Decoding in the firmware and boot with UEFI; give a virtual machine a 64-bit MMIO window "
        "larger than its GPUs' memory. If it stays, boot with `pci=realloc`, or else `pci=realloc=off`."
    )
    return Finding(name, FAIL, "A GPU has no address range on the bus.", shortened([*map(quoted, events)]), fix)


@finds(
    "health.firmware_not_loaded",
    explains=[*GPU_IS_DOWN, "health.init_failed"],
    seen_as=["Direct firmware load for nvidia/550.76/gsp_ga10x.bin failed with error -2", "No firmware image found"],
)
def firmware(state: State) -> Finding:
    """The kernel could not load a GPU's GSP firmware, and the GPU is down."""
    name = "health.firmware_not_loaded"
    events = [event for event in _unmended(state, "firmware") if not before_this_driver(state, event)]
    if not events:
        return no_cause_logged(name, state, "No GPU is down for lack of its firmware.", all_answer(state))
    fix = (
        f"Install the driver's firmware, which belongs in /lib/firmware/nvidia/{state.driver.loaded_version}, "
        "rebuild the initramfs and reboot."
    )
    return Finding(name, FAIL, "The GSP firmware could not be loaded.", shortened([*map(quoted, events)]), fix)


@finds(
    "health.init_failed",
    explains=GPU_IS_DOWN,
    seen_as=[
        "RmInitAdapter failed!",
        "No devices were found",
        "GPU does not have the necessary power cables connected",
    ],
)
def init_failed(state: State) -> Finding:
    """The driver could not start a GPU, and it is still down."""
    name, failures = "health.init_failed", _unmended(state, "init", "power")
    if not failures:
        return no_cause_logged(name, state, "No GPU is down after a failure to start it.", all_answer(state))
    failed = {event.address for event in failures}
    events = [event for event in _unmended(state, "init", *INIT_FIXES) if event.address in failed]
    fix = next((INIT_FIXES[event.kind] for event in events if event.kind in INIT_FIXES), POWER_CYCLE)
    return Finding(name, FAIL, "The driver could not start a GPU.", shortened([*map(quoted, events)]), fix)
