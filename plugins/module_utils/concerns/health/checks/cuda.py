"""The checks that each GPU can compute: a kernel runs on it, and a vGPU has its licence."""

from __future__ import annotations

from ....base.check import Link, check
from ....base.finding import FAIL, PASS, SKIP, WARN, Finding, Outcome, shortened
from ....node_state import State
from ....system.gpus.catalog.daemons import GRID_UNIT
from ....system.gpus.catalog.fabric import MANAGER, SERVICES
from ....system.gpus.evidence import DOWN, ERRORS, MEMORY, by_gpu, faults, health, named_gpus, not_reported
from ....system.gpus.state import SmiGpu
from ....system.systemd import unit_logs
from .. import catalog
from ..state import Attempt

NO_LIBRARY = "Install the driver's libcuda, and run `ldconfig`."
# CUDA's errors for an uncorrectable error in memory, and on an NVLink.
MEMORY_ERROR, NVLINK_ERROR = 214, 220
LIBRARY_ERRORS = (34, 221, 803, 804)
# No licence, a refused system call, and a vGPU without compute.
SETUP_ERRORS = (102, 304, 801)


def _explained(attempt: Attempt) -> tuple[str, str, str]:
    """The summary, the evidence and the fix."""
    if attempt.outcome == "error":
        error = catalog.ERRORS.get(attempt.code, catalog.OTHER)
        name = f" (CUDA_ERROR_{error.name})" if error.name else ""
        evidence = f"{attempt.call} returned {attempt.code}{name}"
        return f"CUDA fails with error {attempt.code}: {error.meaning}.", evidence, error.fix
    if attempt.outcome == "no_library":
        return "libcuda cannot be loaded.", attempt.detail, NO_LIBRARY
    if attempt.outcome == "hung":
        return "CUDA hangs.", f"{attempt.call} did not return in time", catalog.RESET
    summary = "A GPU computes wrong results." if attempt.outcome == "wrong" else "CUDA crashes."
    return summary, attempt.detail, catalog.RESET


def _jobs_may_run(state: State, attempt: Attempt) -> bool:
    if attempt.code == catalog.SYSTEM_NOT_READY:
        # Whoever runs the fabric may be waiting for us.
        return state.fabric.left_alone or SERVICES[MANAGER].unit in state.systemd.jobs
    return attempt.code in (catalog.OUT_OF_MEMORY, catalog.JIT_COMPILER_NOT_FOUND)


def _accounts_for(cause: Finding, attempt: Attempt) -> bool:
    if attempt.outcome == "no_library" or attempt.code in LIBRARY_ERRORS:
        return cause.id.startswith(("driver.", "compat."))
    if attempt.code == catalog.SYSTEM_NOT_READY:
        return cause.id.startswith("fabric.") or cause.id in ("health.sxid", "health.too_few_gpus", "health.gpus_gone")
    if attempt.code == NVLINK_ERROR and cause.id in ("fabric.degraded", "health.sxid"):
        return True
    if attempt.code in SETUP_ERRORS:
        return False
    if attempt.address and cause.id in (*ERRORS, *DOWN):
        return attempt.address in named_gpus(cause)
    if cause.id in MEMORY:
        return attempt.code == MEMORY_ERROR
    # One broken GPU fails cuInit for all, and libraries that do not belong together fail in any way.
    return cause.id in (*ERRORS, *DOWN, "health.sxid") or cause.id.startswith(("driver.", "compat."))


def _follows(state: State, link: Link) -> bool:
    return all(_accounts_for(link.cause, each) for each in health(state).cuda.attempts if each.outcome != "ok")


@check(
    "health.cuda_failed",
    blocks_ready=True,
    explains=["boot.failed_unit"],
    follows_if=_follows,
    seen_as=[
        "Error 802: system not yet initialized",
        "Error 803: system has unsupported display driver / cuda driver combination",
        "Error 804: forward compatibility was attempted on non supported HW",
        "CUDA unknown error (999)",
        "nvidia-smi works, and torch.cuda.is_available() is False",
    ],
)
def computes(state: State) -> Outcome:
    """A small kernel does not run on a free GPU, or gives a wrong result."""
    run = health(state).cuda
    spared = [f"{address} was left alone: {why}" for address, why in run.spared.items()]
    failed = sorted(
        (each for each in run.attempts if each.outcome != "ok"), key=lambda each: _jobs_may_run(state, each)
    )
    if failed:
        summary, __, fix = _explained(failed[0])
        evidence = [(f"{each.address}: " if each.address else "") + _explained(each)[1] for each in failed]
        return Outcome(WARN if _jobs_may_run(state, failed[0]) else FAIL, summary, shortened(evidence), fix)
    passed = sum(bool(each.address) for each in run.attempts)
    if not passed:
        return Outcome(SKIP, run.not_run or "CUDA starts, but no GPU is sure to be free for a kernel.", spared)
    return Outcome(PASS, f"A kernel ran and gave the right result on {passed} GPU(s).", spared)


def _unlicensed(gpu: SmiGpu) -> str:
    status = gpu.condition.licence
    return f"License Status: {status}" if status.startswith("Unlicensed") else ""


def _licence_fix(state: State) -> str:
    if not state.driver.grid_unit:
        return f"{GRID_UNIT} is missing or masked. Unmask and start it, or install the GRID driver again."
    if state.systemd.active.get(GRID_UNIT) != "active":
        return f"Run `systemctl enable --no-reload {GRID_UNIT} && systemctl start {GRID_UNIT}`."
    return (
        f"A licence can take some minutes after a start. If none comes, read `journalctl -b -u {GRID_UNIT}`. With a "
        "licence server of your own, check the token in /etc/nvidia/ClientConfigToken and /etc/nvidia/gridd.conf."
    )


@check(
    "health.unlicensed",
    blocks_run=False,
    seen_as=["License Status : Unlicensed", "A vGPU becomes slow some time after the boot"],
)
def unlicensed(state: State) -> Outcome:
    """A vGPU has no licence (a warning), and the driver already restricts it (a failure)."""
    found = faults(state, _unlicensed)
    if not found:
        return not_reported(state, "No GPU lacks a licence.")
    evidence = [*by_gpu(found), *unit_logs.quoted(state, GRID_UNIT)]
    if any("(Restricted)" in each for each in found.values()):
        return Outcome(FAIL, "A vGPU has no licence, and the driver restricts it.", evidence, _licence_fix(state))
    return Outcome(WARN, "A vGPU has no licence, so the driver will restrict it.", evidence, _licence_fix(state))
