"""The CUDA check: which GPUs get a kernel, and the child process that runs it."""

from __future__ import annotations

import ast
import inspect
import sys

from ....base.host import Host, Result
from ....node_state import State
from ....system.gpus.state import SmiGpu
from ....system.processes.probe import processes, workloads
from ..state import Attempt, CudaRun
from . import cuda_child

DEFAULT_TIMEOUT = 60
# The child keeps the time itself, so that it can name the call that hangs. This is for a child that cannot.
GRACE = 5
# A context takes some hundred MiB.
LEAST_FREE_MIB = 1024
SOURCE_VARIABLE = "GPUNODE_CUDA_CHECK"
# Read now, since a run may replace the archive during a long wait.
SOURCE = inspect.getsource(cuda_child)
# The command and a module are both archives, so there is no file to name. This way, `ps` stays readable.
PYTHON = (sys.executable, "-I", "-S", "-B", "-c", f"import os; exec(os.environ['{SOURCE_VARIABLE}'])")


def _why_hidden(gpu: SmiGpu) -> str:
    """Why CUDA must not see this GPU. Beside a GPU in MIG mode it leaves the others out."""
    if gpu.mig:
        return "it is in MIG mode"
    if gpu.condition.virtualization.lower().startswith("host"):
        return "it serves virtual machines"
    return "it is lost" if gpu.condition.lost else ""


def why_spared(gpu: SmiGpu) -> str:
    """Why a context of ours could hurt a job on this GPU, or could not be had."""
    free = gpu.condition.free_mib
    if gpu.condition.compute_processes:
        return "it is busy"
    if gpu.compute_mode not in ("", "Default"):
        return f"its compute mode is {gpu.compute_mode}"
    # Jobs in another PID namespace show only in the memory.
    is_full = free is not None and free < LEAST_FREE_MIB
    return _why_hidden(gpu) or (f"only {free} MiB are free" if is_full else "")


def _why_in_service(host: Host, state: State) -> str:
    """What shows that a job may start at any moment, and find a free GPU's memory taken by our context."""
    if any(gpu.condition.compute_processes for gpu in state.smi.gpus):
        return "another GPU is at work"
    if processes.hides_processes(host):
        return "this user cannot see whether a scheduler runs here"
    found = workloads.probe(host)
    if found.schedulers:
        return f"{found.schedulers[0][0]} runs here"
    return "containers run here" if found.containers else ""


def _spared(host: Host, state: State, kernel: bool | None) -> dict[str, str]:
    """Address -> why that GPU gets no kernel."""
    spared = {gpu.address: why_spared(gpu) for gpu in state.smi.gpus}
    if not kernel and not all(spared.values()):
        sign = _why_in_service(host, state) if kernel is None else "no kernel was asked for"
        if sign:
            spared = {address: why or f"a job may start on it, and {sign}" for address, why in spared.items()}
    return {address: why for address, why in spared.items() if why}


def _why_not(state: State) -> str:
    if state.smi.status != "ok":
        return "CUDA was not tried: without nvidia-smi's report, nothing says which GPUs are free."
    if "nvidia_uvm" not in state.driver.loaded_modules or any(
        node.essential and node.status != "ok" for node in state.devices
    ):
        return "CUDA was not tried: it would load nvidia-uvm or make device nodes, and so change the node."
    return ""


def _attempts(output: str) -> tuple[Attempt, ...]:
    try:
        return tuple(Attempt(**each) for each in ast.literal_eval(output.splitlines()[-1]))
    except (IndexError, SyntaxError, TypeError, ValueError):
        return ()


def _understood(result: Result, spared: dict[str, str]) -> CudaRun:
    if result.timed_out:
        # A call that is stuck in the kernel keeps the child from ending, even after it has named that call.
        failed = tuple(each for each in _attempts(result.so_far) if each.outcome != "ok")
        return CudaRun("", failed or (Attempt("", "hung", "the check"),), spared)
    if result.rc < 0:
        return CudaRun("", (Attempt("", "crashed", detail=f"the check died of signal {-result.rc}"),), spared)
    attempts = _attempts(result.out)
    return CudaRun("", attempts, spared) if attempts else CudaRun(f"The CUDA check could not run: {result.complaint}")


def probe(host: Host, state: State, timeout: float = DEFAULT_TIMEOUT, kernel: bool | None = None) -> CudaRun:
    """Starts CUDA and, with `kernel`, runs one on each free GPU. None does so only on a node out of service."""
    if reason := _why_not(state):
        return CudaRun(reason)
    spared = _spared(host, state, kernel)
    visible = [gpu for gpu in state.smi.gpus if gpu.uuid and not _why_hidden(gpu)]
    if not visible:
        return CudaRun("No GPU is open to the CUDA check.", spared=spared)
    # On the host's own root, the loader chooses, as it does for a job. The caller's shell has no say.
    directory = "" if state.driver.root == "/" else state.driver.library_directory
    environment = {
        SOURCE_VARIABLE: SOURCE,
        cuda_child.TIMEOUT_VARIABLE: str(timeout),
        "CUDA_VISIBLE_DEVICES": ",".join(gpu.uuid for gpu in visible),
        "LD_LIBRARY_PATH": "",
        "LD_PRELOAD": "",
    }
    addresses = [gpu.address for gpu in visible if gpu.address not in spared]
    return _understood(host.run([*PYTHON, directory, *addresses], timeout + GRACE, environment), spared)
