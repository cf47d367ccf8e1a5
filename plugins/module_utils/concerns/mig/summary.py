"""The MIG layout in one line."""

from __future__ import annotations

from collections import Counter
from typing import Mapping

from ...node_state import State
from ...system.gpus.listing import folded
from ...system.gpus.state import SmiGpu
from ...system.stored_config.catalog import MIG
from . import layout, names
from .change import is_pending
from .config import earlier_layout
from .state import Entry


def in_words(gpu: SmiGpu, devices: Mapping[str, int]) -> str:
    """Empty for a GPU that has no MIG."""
    if gpu.mig is None:
        return ""
    pending = f" ({'off' if gpu.mig else 'on'} after a reset)" if is_pending(gpu) else ""
    return names.brief(gpu.mig, devices) + pending


def _devices(gpu: SmiGpu, declared: Entry | None) -> Mapping[str, int]:
    if declared and not layout.difference(gpu, declared):
        return declared.devices  # only these have a suffix such as +me
    return Counter(each.profile or "unnamed" for each in gpu.mig_devices)


def summary_line(state: State) -> str:
    gpus = state.smi.gpus
    if MIG not in state.parts and not any(gpu.mig or is_pending(gpu) for gpu in gpus):
        return ""
    declared = earlier_layout(state)
    if not gpus:
        entries = (f"{', '.join(each.gpus)}: {names.brief(each.enabled, each.devices)}" for each in declared)
        return f"declared for {'; '.join(entries)}" if declared else "its stored layout is of no use"
    chosen = layout.assigned(state, declared, strict=False)
    lines = folded({index: in_words(gpu, _devices(gpu, chosen.get(gpu.address))) for index, gpu in enumerate(gpus)})
    managers = [f"managed by {each}" for each in state.mig_managers]
    return "; ".join((*lines, *managers)) or "declared, but no GPU here has MIG"
