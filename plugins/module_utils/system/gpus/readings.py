"""A value that nvidia-smi failed to read, which is not the same as one that the GPU lacks."""

from ...base.errors import NodeError
from ...base.unreadable import is_recorded
from ...node_state import State
from .state import SmiGpu


def error_in(state: State, gpu: SmiGpu, element: str) -> str:
    """The error that the report has in the element's place, if any."""
    return gpu.condition.errors.get(element, "") if is_recorded(state.gaps, "smi.gpus.condition.errors") else ""


def require(state: State, gpu: SmiGpu, element: str, what: str) -> None:
    if error := error_in(state, gpu, element):
        raise NodeError(f"nvidia-smi cannot read {what} of GPU {gpu.address} ({gpu.name}): {error}.")
