"""Refusals of changes to single GPUs that jobs are using."""

from __future__ import annotations

from typing import Iterable

from ..errors import NodeError
from ..state.hardware import Holder, SmiGpu
from ..state.node import State
from .gpu_work import gpu_work, listed


def on_gpus(state: State, gpus: Iterable[SmiGpu]) -> list[Holder]:
    """The work that has one of these GPUs open."""
    minors = {gpu.minor for gpu in gpus}
    return [each for each in gpu_work(state) if minors.intersection(each.minors)]


def require_none(jobs: list[Holder], change: str) -> None:
    if jobs:
        raise NodeError(
            f"{change} under running work: {listed(jobs)}. Drain the node and run again, "
            "or set gpunode_interrupt_jobs: true (interrupt_jobs, for a module)."
        )
