"""A change of MIG layout for a run's list."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from typing import Iterable, Mapping, Sequence

from ...base.actions import CHANGE, DESTROY, RESET, RESTART, Action
from ...node_state import State
from ...system.gpus.numbering import gpu_range
from . import change, layout, names
from .config import earlier_layout
from .state import Board


def _alike(described: Mapping[int, str]) -> Iterable[tuple[str, str]]:
    """Each description, after the GPUs that have it."""
    for text in dict.fromkeys(described.values()):
        yield gpu_range(index for index, each in described.items() if each == text), text


def of_change(
    paused: Sequence[str], destroyed: Mapping[int, str], reset: Sequence[int], changed: Mapping[int, str]
) -> list[Action]:
    """GPUs go by their indexes. `destroyed` describes the instances that each had, and `changed` those that it gets."""
    return [
        *(Action(RESTART, unit) for unit in paused),
        *(Action(DESTROY, f"the MIG instances of {gpus}", text) for gpus, text in _alike(destroyed)),
        *([Action(RESET, gpu_range(reset), "to change the MIG mode")] if reset else ()),
        *(Action(CHANGE, f"the MIG layout of {gpus} to {text}") for gpus, text in _alike(changed)),
    ]


def of_restore(state: State) -> list[Action]:
    """What the unit does with the stored layout. The facts do not show whether an instance can stay in its place."""
    ids = {each.address: each.device_id for each in state.gpus}
    entries = {state.smi.gpus.index(gpu): entry for gpu, entry in layout.differing(state, earlier_layout(state))}
    boards = [
        Board(gpu, index, ids.get(gpu.address, "")) for index, gpu in enumerate(state.smi.gpus) if index in entries
    ]
    had = {each.index: Counter(device.profile for device in each.gpu.mig_devices) for each in boards}
    listed = of_change(
        paused=(),
        destroyed={index: names.described(True, devices) for index, devices in had.items() if devices},
        reset=[each.index for each in boards if change.needs_reset(each, entries[each.index].enabled)],
        changed={index: names.described(each.enabled, each.devices) for index, each in entries.items()},
    )
    must_go = any(had[index] - Counter(each.devices) for index, each in entries.items())
    return [replace(each, certain=must_go or each.verb != DESTROY) for each in listed]
