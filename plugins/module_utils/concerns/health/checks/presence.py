"""The checks that every GPU is there, and that the driver could start it."""

from __future__ import annotations

from ....base.check import check
from ....base.finding import FAIL, PASS, SKIP, Outcome, shortened
from ....node_state import State
from ....system.gpus.catalog import xids
from ....system.gpus.catalog.gpus import GPUS_WITH_SWITCHES, least_gpus
from ....system.gpus.census import if_intended
from ....system.gpus.evidence import (
    GPU_IS_DOWN,
    all_answer,
    answers,
    before_this_driver,
    health,
    logged,
    no_cause_logged,
    not_in_log,
    quoted,
    same_gpus,
)
from ..state import Event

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
    wanted = f"{expected} expected, " if expected else ""
    return f"GPUs: {wanted}{len(state.gpus)} on the PCI bus, {listed} in nvidia-smi"


def _expected(state: State) -> tuple[int, str]:
    """How many GPUs the machine is built with, and what kind of machine says so."""
    machine = health(state).machine_type
    # A virtual machine may be given switches and only some of their GPUs.
    if state.nvswitches and any(gpu.condition.virtualization == "None" for gpu in state.smi.gpus):
        return max((least_gpus(machine), machine), (GPUS_WITH_SWITCHES, "a board with NVSwitches"))
    return least_gpus(machine), machine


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


def _from_log(events: list[Event]) -> list[str]:
    return shortened([f"{each.address}: {quoted(each)}" for each in events])


@check(
    "health.off_the_bus",
    finds_lost_gpus=True,
    shown_by_wait=True,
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
def off_the_bus(state: State) -> Outcome:
    """A GPU has fallen off the PCI bus (Xid 79)."""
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
        return Outcome(FAIL, "A GPU has fallen off the bus.", [*shortened(evidence), _counts(state)], POWER_CYCLE)
    return not_in_log(state, "No GPU has fallen off the bus.")


@check(
    "health.too_few_gpus",
    finds_lost_gpus=True,
    blocks_ready=True,
    explains=[*FEWER_GPUS, "health.gpus_gone"],
    seen_as=["nvidia-smi and lspci show 7 of 8 GPUs"],
)
def too_few(state: State) -> Outcome:
    """The PCI bus has fewer GPUs than this EC2 instance type, DGX or board with NVSwitches is built with."""
    expected, machine = _expected(state)
    if not expected:
        return Outcome(SKIP, "Nothing says how many GPUs this machine should have.")
    if len(state.gpus) >= expected:
        return Outcome(PASS, f"The PCI bus has the GPUs of {machine}.")
    evidence = [_counts(state), f"present: {', '.join(gpu.address for gpu in state.gpus) or 'none'}"]
    return Outcome(FAIL, f"GPUs are missing: {machine} has {expected}.", evidence, POWER_CYCLE)


@check(
    "health.gpus_gone",
    finds_lost_gpus=True,
    explains=[*FEWER_GPUS, "devices.gres_conf"],
    seen_as=["lspci shows no NVIDIA GPU on a node that had some"],
)
def gone(state: State) -> Outcome:
    """The PCI bus has fewer GPUs than this machine has had, by its own record or by its `gres.conf`."""
    census = state.census
    if not census.expected:
        return Outcome(SKIP, "There is no record of the GPUs that this machine has had.")
    if len(state.gpus) >= census.expected:
        return Outcome(PASS, "The PCI bus has as many GPUs as it has had.")
    present = {gpu.address for gpu in state.gpus}
    evidence = [f"{census.source} has {census.expected}"]
    evidence += [f"not on the bus: {address}" for address in census.addresses if address not in present]
    summary = f"GPUs are gone: this machine had {census.expected}, and the PCI bus has {len(present)}."
    return Outcome(FAIL, summary, shortened(evidence), f"{POWER_CYCLE} {if_intended(state)}")


@check(
    "health.bar_unassigned",
    shown_by_wait=True,
    explains=[*GPU_IS_DOWN, "driver.not_loaded", "health.init_failed"],
    seen_as=["This PCI I/O region assigned to your NVIDIA device is invalid", "NVRM: BAR1 is 0M @ 0x0"],
)
def bar_unassigned(state: State) -> Outcome:
    """The firmware or the kernel gave a GPU no address range for its memory."""
    events = _unmended(state, "bar")
    if not events:
        return no_cause_logged(state, "No GPU lacks an address range.", all_answer(state))
    fix = (
        "Switch on Above 4G Decoding in the firmware and boot with UEFI; give a virtual machine a 64-bit MMIO window "
        "larger than its GPUs' memory. If it stays, boot with `pci=realloc`, or else `pci=realloc=off`."
    )
    return Outcome(FAIL, "A GPU has no address range on the bus.", _from_log(events), fix)


@check(
    "health.firmware_not_loaded",
    shown_by_wait=True,
    explains=[*GPU_IS_DOWN, "health.init_failed"],
    seen_as=["Direct firmware load for nvidia/550.76/gsp_ga10x.bin failed with error -2", "No firmware image found"],
)
def firmware(state: State) -> Outcome:
    """The kernel could not load a GPU's GSP firmware, and the GPU is down."""
    events = [event for event in _unmended(state, "firmware") if not before_this_driver(state, event)]
    if not events:
        return no_cause_logged(state, "No GPU is down for lack of its firmware.", all_answer(state))
    fix = (
        f"Install the driver's firmware, which belongs in /lib/firmware/nvidia/{state.driver.loaded_version}, "
        "rebuild the initramfs and reboot."
    )
    return Outcome(FAIL, "The GSP firmware could not be loaded.", _from_log(events), fix)


@check(
    "health.init_failed",
    shown_by_wait=True,
    explains=GPU_IS_DOWN,
    follows_if=same_gpus,
    seen_as=[
        "RmInitAdapter failed!",
        "No devices were found",
        "GPU does not have the necessary power cables connected",
    ],
)
def init_failed(state: State) -> Outcome:
    """The driver could not start a GPU, and it is still down."""
    failures = _unmended(state, "init", "power")
    if not failures:
        return no_cause_logged(state, "No GPU is down after a failure to start it.", all_answer(state))
    failed = {event.address for event in failures}
    events = [event for event in _unmended(state, "init", *INIT_FIXES) if event.address in failed]
    fix = next((INIT_FIXES[event.kind] for event in events if event.kind in INIT_FIXES), POWER_CYCLE)
    return Outcome(FAIL, "The driver could not start a GPU.", _from_log(events), fix)
