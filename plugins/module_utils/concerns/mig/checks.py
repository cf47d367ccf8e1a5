"""The GPUs' MIG mode and instances, against the declared layout."""

from ...base.check import check
from ...base.errors import NodeError
from ...base.finding import FAIL, PASS, SKIP, Finding, Outcome
from ...base.layout import READY_TARGET
from ...node_state import State
from ...system.gpus import readings, reset_fixes
from ...system.gpus.evidence import by_gpu, faults, health, not_reported
from ...system.gpus.numbering import gpus_named
from ...system.gpus.state import SmiGpu
from ...system.stored_config.catalog import MIG
from ...system.systemd import unit_logs
from . import change, layout
from .catalog import UNIT
from .config import stored_layout

NOT_YET = "The MIG layout is yet to be restored."
UNDECLARED = "No MIG layout is declared."


def _mode_change(gpu: SmiGpu) -> str:
    if not change.is_pending(gpu):
        return ""
    return "MIG is on, and pending off" if gpu.mig else "MIG is off, and pending on"


@check(
    "mig.mode_pending",
    latent=True,
    blocks_run=False,
    explains=["mig.no_instances", "mig.layout_differs"],
    seen_as=[
        "MIG mode is in pending enable state",
        "The following GPUs could not be reset",
        "In use by another client",
    ],
)
def mode_pending(state: State) -> Outcome:
    """A change of MIG mode waits for a reset of the GPU, which any client prevents."""
    found = faults(state, _mode_change)
    if UNIT in state.systemd.jobs:
        return Outcome(SKIP, NOT_YET)
    if not found:
        return not_reported(state, "No change of MIG mode is pending.")
    evidence, holders = by_gpu(found), list(health(state).sharing.holders)
    if "nvidia_drm" in state.driver.loaded_modules:
        holders.append("the module nvidia_drm")
    if holders:
        evidence.append(f"held by {', '.join(holders)}")
    fix = f"Stop what holds the GPU. {reset_fixes.of_gpus(state, found)} In a virtual machine, only a reboot will do."
    return Outcome(FAIL, "A change of MIG mode has not taken effect.", evidence, fix)


def _fills_every_gpu(state: State, finding: Finding, action: str) -> bool:
    empty = {index for index, gpu in enumerate(state.smi.gpus) if gpu.mig and not gpu.mig_devices}
    return empty <= gpus_named(action) and "no device" not in action


@check(
    "mig.no_instances",
    mended_by="change the MIG layout",
    mended_if=_fills_every_gpu,
    blocks_run=False,
    seen_as=["No MIG devices found", "MIG devices disappear after a reboot"],
)
def no_instances(state: State) -> Outcome:
    """A GPU is in MIG mode and has no instance, so CUDA cannot use it. Instances never outlast a reboot."""
    if UNIT in state.systemd.jobs:
        return Outcome(SKIP, NOT_YET)
    found = faults(state, lambda gpu: "MIG is on, with no device" if gpu.mig and not gpu.condition.mig_devices else "")
    found = {address: fault for address, fault in found.items() if address not in layout.left_empty(state)}
    if not found:
        return not_reported(state, "No GPU is in MIG mode without an instance.")
    fix = (
        "Declare instances in nvidia_mig_layout, which restores them at every boot, "
        f"or run `{reset_fixes.command(state, found, '-mig 0')}`. If that change stays pending, reboot."
    )
    return Outcome(FAIL, "A GPU in MIG mode has no instance.", by_gpu(found), fix)


@check(
    "mig.layout_differs",
    mended_by="change the MIG layout|(write|delete) /etc/gpunode/mig.json",
    explains=["mig.no_instances", "boot.failed_unit", "boot.not_ready"],
    seen_as=["Failed to create GPU instances: Insufficient Resources", "MIG devices differ after a reboot"],
)
def as_declared(state: State) -> Outcome:
    """A GPU lacks the MIG mode or the devices that nvidia_mig declared, so jobs would get other GPUs than planned."""
    if UNIT in state.systemd.jobs:
        return Outcome(SKIP, NOT_YET)
    unread = faults(state, lambda gpu: readings.error_in(state, gpu, "current_mig"))
    try:
        declared = stored_layout(state)
        chosen = layout.assigned(state, declared, strict=not unread) if state.smi.status == "ok" else {}
    except NodeError as error:
        fix = "Correct nvidia_mig_layout, and provision again."
        return Outcome(FAIL, "The stored MIG layout is of no use on this node.", [str(error)], fix)
    if not declared:
        return Outcome(SKIP, UNDECLARED)
    if state.smi.status == "ok" and not chosen:
        return Outcome(SKIP, "The MIG layout chooses no GPU here that has MIG.")
    found = faults(state, lambda gpu: layout.difference(gpu, chosen[gpu.address]) if gpu.address in chosen else "")
    if unread and not found:
        return Outcome(SKIP, "nvidia-smi cannot read a GPU's MIG mode.", by_gpu(unread))
    if not found:
        return not_reported(state, "The GPUs have the declared MIG layout.")
    fix = f"Drain the node, then run `systemctl restart {UNIT} {READY_TARGET}`. Its journal says why it failed."
    evidence = [*by_gpu(found), *unit_logs.quoted(state, UNIT)]
    return Outcome(FAIL, "The GPUs do not have the declared MIG layout.", evidence, fix)


@check(
    "mig.two_managers",
    mended_by="delete /etc/gpunode/mig.json",
    latent=True,
    explains=["mig.layout_differs"],
    seen_as=["The MIG layout goes back to all-disabled"],
)
def one_manager(state: State) -> Outcome:
    """mig-parted's unit or the GPU Operator manages MIG as well as nvidia_mig, and each would undo the other's work."""
    if MIG not in state.parts:
        return Outcome(SKIP, UNDECLARED)
    if not state.mig_managers:
        return Outcome(PASS, f"Only {UNIT} manages MIG.")
    fix = f"{change.rivalry(state.mig_managers)} To leave MIG to it, provision with nvidia_mig_enabled: false."
    return Outcome(FAIL, "MIG has two managers.", [UNIT, *state.mig_managers], fix)
