"""What nvidia-smi reports of each GPU's memory, clocks and links."""

from __future__ import annotations

from ....base.check import Link, check
from ....base.finding import FAIL, SKIP, WARN, Outcome
from ....base.unreadable import is_recorded
from ....node_state import State
from ....system.gpus import reset_fixes
from ....system.gpus.evidence import MEMORY, by_gpu, faults, health, not_reported, same_gpus
from ....system.gpus.state import SmiGpu
from ..state import Inforom

# NVIDIA replaces a GPU from here on. Its table holds 64.
MANY_RETIRED_PAGES = 60
# In the other states a GPU saves power, and may narrow its link.
WORKING_STATES = ("P0", "P1", "P2")
AFTER_MEMORY_ERRORS = ("health.xid", "health.reset_required", "health.cuda_failed", "boot.failed_unit")
REPLACE = "Drain the node and have the GPU replaced; in a cloud, stop and start the instance, and report its host."


@check(
    "health.memory_failed",
    blocks_ready=True,
    explains=["health.remap_pending", "health.ecc_errors", *AFTER_MEMORY_ERRORS],
    follows_if=same_gpus,
    seen_as=["Remapping Failure Occurred : Yes", "SRAM Threshold Exceeded : Yes"],
)
def memory_failed(state: State) -> Outcome:
    """A GPU's memory is beyond repair, or has nearly used up its retired pages (a warning)."""
    if failed := faults(state, lambda gpu: ", ".join(gpu.condition.beyond_repair)):
        return Outcome(FAIL, "A GPU's memory is beyond repair.", by_gpu(failed), REPLACE)
    pages = {gpu.address: gpu.condition.retired_pages for gpu in state.smi.gpus}
    worn = [f"{address}: {count} retired pages" for address, count in pages.items() if count >= MANY_RETIRED_PAGES]
    if worn:
        return Outcome(WARN, "A GPU can retire few more pages of its memory.", worn, REPLACE)
    return not_reported(state, "No GPU reports memory beyond repair.")


@check(
    "health.remap_pending",
    blocks_ready=True,
    explains=["health.ecc_errors", *AFTER_MEMORY_ERRORS],
    follows_if=same_gpus,
    seen_as=["Remapped Rows, Pending : Yes", "Pending Page Blacklist : Yes"],
)
def remap_pending(state: State) -> Outcome:
    """A GPU has faulty memory that it will stop using at its next reset. Repairs that are done are no fault."""
    found = faults(state, lambda gpu: ", ".join(gpu.condition.repairs_pending))
    if not found:
        return not_reported(state, "No GPU reports a repair that waits for a reset.")
    summary = "A GPU needs a reset to take faulty memory out of use."
    return Outcome(FAIL, summary, by_gpu(found), reset_fixes.of_gpus(state, found))


def _uncorrected(gpu: SmiGpu) -> str:
    count = gpu.condition.uncorrectable
    return f"{count} uncorrectable since the last reset" if count else ""


@check(
    "health.ecc_errors",
    explains=AFTER_MEMORY_ERRORS,
    follows_if=same_gpus,
    seen_as=["uncorrectable ECC error encountered"],
)
def ecc_errors(state: State) -> Outcome:
    """A GPU has had uncorrectable memory errors since its last reset."""
    found = faults(state, _uncorrected)
    if not found:
        return not_reported(state, "No GPU reports an uncorrectable memory error.")
    return Outcome(FAIL, "A GPU has uncorrectable memory errors.", by_gpu(found), reset_fixes.of_gpus(state, found))


def _recovery(gpu: SmiGpu) -> str:
    """The recovery action that the GPU asks for. An error or a lack of rights may stand in its place."""
    action = gpu.condition.recovery
    return action if any(word in action.lower() for word in ("reset", "reboot", "drain", "recover")) else ""


def _how_to_recover(state: State, asked: dict[str, str]) -> str:
    """The strongest action that a GPU asks for."""
    if any("reboot" in action.lower() for action in asked.values()):
        return reset_fixes.REBOOT
    if to_reset := [address for address, action in asked.items() if "imex" not in action.lower()]:
        return reset_fixes.of_gpus(state, to_reset)
    return "Restart nvidia-imex on every node of the NVLink domain."


def _same_recovery(state: State, link: Link) -> bool:
    # The driver asks for a reboot on every GPU at once.
    reboot = all("reboot" in line.lower() for line in link.effect.evidence)
    return (reboot and link.cause.id not in MEMORY) or same_gpus(state, link)


@check(
    "health.reset_required",
    blocks_ready=True,
    explains=["health.cuda_failed", "fabric.not_registered", "fabric.degraded", "boot.failed_unit"],
    follows_if=_same_recovery,
    seen_as=["GPU requires reset", "GPU Recovery Action : Reset"],
)
def reset_required(state: State) -> Outcome:
    """The driver asks for a GPU to be drained or reset, or for a reboot."""
    found = faults(state, _recovery)
    if not found:
        return not_reported(state, "The driver asks for no recovery.")
    return Outcome(FAIL, "The driver asks for a GPU's recovery.", by_gpu(found), _how_to_recover(state, found))


@check("health.inforom_corrupt", seen_as=["WARNING: infoROM is corrupted at gpu"])
def inforom(state: State) -> Outcome:
    """A GPU's infoROM, which keeps its memory repairs, is corrupt (a warning)."""
    table = health(state).inforom if is_recorded(state.gaps, "health.inforom") else Inforom(unread="")
    if not state.smi.corrupt_inforom and not table.warnings:
        return Outcome(SKIP, table.unread) if table.unread else not_reported(state, "No infoROM is corrupt.")
    fix = "`nvidia-smi` names the GPU. Power-cycle the machine; if it stays, ask its vendor."
    evidence = table.warnings or ["nvidia-smi exits with status 14, or says so"]
    return Outcome(WARN, "A GPU's infoROM is corrupt.", evidence, fix)


@check("health.slowdown", seen_as=["HW Slowdown : Active", "One GPU is much slower than the others"])
def slowdown(state: State) -> Outcome:
    """The hardware has cut a GPU's clocks to half or less, for heat or for lack of power (a warning)."""
    found = faults(state, lambda gpu: ", ".join(gpu.condition.slowdowns))
    if not found:
        return not_reported(state, "No GPU is slowed down by its hardware.")
    parts = {"thermal": "the fans and the airflow", "power_brake": "the power supplies and cables"}
    named = [part for word, part in parts.items() if word in " ".join(found.values())]
    fix = f"Check {', and '.join(named or parts.values())}."
    if not named:
        fix += " A change of clocks can show like this for a moment, so look twice."
    return Outcome(WARN, "A GPU is slowed down by its hardware.", by_gpu(found), fix)


def _link_width_matters(gpu: SmiGpu) -> bool:
    # A guest cannot see the slot. Beside a Grace CPU, the data takes another way.
    found = gpu.condition
    on_metal = found.virtualization == "None" or found.virtualization.lower().startswith("host")
    return on_metal and found.performance_state in WORKING_STATES and not found.chip_to_chip and bool(found.link_width)


@check("health.narrow_link", seen_as=["LnkSta: Width x8 (downgraded)", "Copies to and from one GPU are slow"])
def narrow_link(state: State) -> Outcome:
    """A working GPU's PCIe link has fewer lanes than both the GPU and its slot offer (a warning)."""
    working, evidence = [*filter(_link_width_matters, state.smi.gpus)], []
    if not working:
        return Outcome(SKIP, "A link can be judged only on bare metal, while its GPU is not saving power.")
    for gpu in working:
        offered = min(
            filter(None, (gpu.condition.max_link_width, health(state).slot_widths.get(gpu.address))), default=0
        )
        if gpu.condition.max_link_width and (gpu.condition.link_width or 0) < offered:
            evidence.append(f"{gpu.address}: x{gpu.condition.link_width} of x{offered}")
    if not evidence:
        return not_reported(state, f"{len(working)} PCIe link(s) have all their lanes.")
    fix = "Power-cycle the machine. If it stays, reseat the GPU and its riser, and check the slot's bifurcation."
    return Outcome(WARN, "A GPU's PCIe link is narrower than it can be.", evidence, fix)


def _fabric_faults(gpu: SmiGpu) -> str:
    return ", ".join(gpu.condition.fabric_faults) if gpu.fabric_state == "Completed" else ""


@check(
    "fabric.degraded",
    explains=["health.cuda_failed"],
    follows_if=same_gpus,
    seen_as=["Fabric Health, Bandwidth : Degraded"],
)
def fabric_degraded(state: State) -> Outcome:
    """A GPU has joined the NVLink fabric and calls it unhealthy, or limited (a warning)."""
    found = faults(state, _fabric_faults)
    if not found:
        return not_reported(state, "No GPU reports a fault in the fabric.")
    status = FAIL if any("summary: Unhealthy" in each for each in found.values()) else WARN
    fix = (
        f"`nvidia-smi nvlink -s` shows the links that are down. {reset_fixes.of_gpus(state, found)} "
        "If it stays, ask who runs the switches."
    )
    return Outcome(status, "The NVLink fabric is degraded.", by_gpu(found), fix)
