"""What nvidia-smi's GPUs have, with those that are alike folded together, for people and for variables."""

from __future__ import annotations

from typing import Mapping, Sequence, TypeVar

from ...base.errors import NodeError
from ...node_state import State
from .gpu_choice import ALL
from .numbering import gpu_range
from .state import SmiGpu

T = TypeVar("T")


def alike(by_index: Mapping[int, T]) -> list[tuple[T, list[int]]]:
    """Each value, with the indexes of the GPUs that have it."""
    values = list(by_index.values())
    distinct = (value for place, value in enumerate(values) if value not in values[:place])
    return [(value, [index for index, each in by_index.items() if each == value]) for value in distinct]


def folded(by_index: Mapping[int, str]) -> list[str]:
    """Such as "GPUs 0-6: on" and "GPU 7: off". A GPU with no text is left out."""
    return [f"{gpu_range(indexes)}: {text}" for text, indexes in alike(by_index) if text]


def reported(state: State) -> Sequence[SmiGpu]:
    """nvidia-smi's GPUs. Raises NodeError if the node has GPUs and there is no report to go by."""
    smi, driver = state.smi, state.driver
    if lost := [gpu.address for gpu in smi.gpus if gpu.condition.lost]:
        raise NodeError(f"GPU {', '.join(lost)} is lost. `gpunode doctor` names the cause.")
    if smi.status == "ok" or not state.own_gpus:
        return smi.gpus
    if smi.status != "not_run":
        raise NodeError(f"nvidia-smi failed: {smi.error}")
    if "nvidia" in driver.loaded_modules:
        raise NodeError("The driver has no nvidia-smi.")
    raise NodeError("The driver is not loaded." if state.has_driver else "No driver is installed.")


def selected(state: State, indexes: Sequence[int]) -> str | list[int] | list[str]:
    """These GPUs as a variable chooses them. While nvidia-smi lacks one, only addresses keep their meaning."""
    gpus = state.smi.gpus
    if not {gpu.address for gpu in gpus}.issuperset(each.address for each in state.own_gpus):
        return [gpus[index].address for index in indexes]
    return ALL if len(indexes) == len(gpus) else list(indexes)
