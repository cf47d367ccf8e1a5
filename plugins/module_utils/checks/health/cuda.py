"""Did a kernel run on each GPU, and if not, why?"""

from __future__ import annotations

from ...catalog import cuda_errors
from ...catalog.fabric import MANAGER, SERVICES
from ...state.health import Attempt
from ...state.node import State
from ..finding import FAIL, PASS, SKIP, WARN, Finding, shortened
from ..registry import finds
from .common import health

NO_LIBRARY = "Install the driver's libcuda, and run `ldconfig`."


def _explained(attempt: Attempt) -> tuple[str, str, str]:
    """The summary, the evidence and the fix."""
    if attempt.outcome == "error":
        error = cuda_errors.ERRORS.get(attempt.code, cuda_errors.OTHER)
        evidence = f"{attempt.call} returned {attempt.code}" + f" (CUDA_ERROR_{error.name})" * bool(error.name)
        return f"CUDA fails with error {attempt.code}: {error.meaning}.", evidence, error.fix
    if attempt.outcome == "no_library":
        return "libcuda cannot be loaded.", attempt.detail, NO_LIBRARY
    if attempt.outcome == "hung":
        return "CUDA hangs.", f"{attempt.call} did not return in time", cuda_errors.RESET
    summary = "A GPU computes wrong results." if attempt.outcome == "wrong" else "CUDA crashes."
    return summary, attempt.detail, cuda_errors.RESET


def _jobs_may_run(state: State, attempt: Attempt) -> bool:
    if attempt.code == cuda_errors.SYSTEM_NOT_READY:
        # Whoever runs the fabric may be waiting for us.
        return state.fabric.left_alone or SERVICES[MANAGER].unit in state.systemd.jobs
    return attempt.code in (cuda_errors.OUT_OF_MEMORY, cuda_errors.JIT_COMPILER_NOT_FOUND)


@finds(
    "health.cuda_failed",
    explains=["boot.failed_unit"],
    seen_as=[
        "Error 802: system not yet initialized",
        "Error 803: system has unsupported display driver / cuda driver combination",
        "Error 804: forward compatibility was attempted on non supported HW",
        "CUDA unknown error (999)",
        "nvidia-smi works, and torch.cuda.is_available() is False",
    ],
)
def computes(state: State) -> Finding:
    """A small kernel does not run on a free GPU, or gives a wrong result."""
    name, run = "health.cuda_failed", health(state).cuda
    spared = [f"{address} was left alone: {why}" for address, why in run.spared.items()]
    failed = sorted(
        (each for each in run.attempts if each.outcome != "ok"), key=lambda each: _jobs_may_run(state, each)
    )
    if failed:
        summary, __, fix = _explained(failed[0])
        evidence = [f"{each.address}: " * bool(each.address) + _explained(each)[1] for each in failed]
        return Finding(name, WARN if _jobs_may_run(state, failed[0]) else FAIL, summary, shortened(evidence), fix)
    passed = sum(bool(each.address) for each in run.attempts)
    if not passed:
        return Finding(name, SKIP, run.not_run or "CUDA starts, but no GPU is sure to be free for a kernel.", spared)
    return Finding(name, PASS, f"A kernel ran and gave the right result on {passed} GPU(s).", spared)
