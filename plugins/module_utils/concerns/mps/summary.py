"""MPS in one line."""

from __future__ import annotations

from ...node_state import State
from ...system.gpus.listing import folded
from ...system.stored_config.catalog import MPS


def _ours(state: State) -> list[str]:
    found = state.mps
    if not found.runs:
        return ["set up, not running"] if MPS in state.parts else []
    if not found.limits or not found.session:
        return ["running, limits not known"]
    threads, sizes = f"{found.limits.active_thread_percentage:g}% of the threads", found.limits.pinned_memory_mib
    served = {
        index: threads + (f", {sizes[gpu.uuid]} MiB of pinned memory" if gpu.uuid in sizes else "")
        for index, gpu in enumerate(state.smi.gpus)
        if gpu.uuid in found.session.gpus
    }
    return folded(served) or [f"running, with {threads}"]


def summary_line(state: State) -> str:
    others = [f"run by others ({'; '.join(state.mps.others)})"] if state.mps.others else []
    return "; ".join(_ours(state) + others)
