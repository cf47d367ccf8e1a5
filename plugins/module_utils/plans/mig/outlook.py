"""What a MIG layout would make of the GPUs, for check mode and for refusals that must come before any change."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from typing import Mapping, Sequence

from ...state.hardware import MigDevice, SmiGpu
from ...state.mig import Board, Entry, Instance
from ...state.node import State
from . import change, layout, names

# A device's minor numbers are known only once it has been made.
UNKNOWN_MINOR = -1


def differing(state: State, entries: Sequence[Entry]) -> list[tuple[SmiGpu, Entry]]:
    """The GPUs that the layout would change, as far as the facts tell."""
    chosen = layout.assigned(state, entries, strict=False)
    pairs = ((gpu, chosen[gpu.address]) for gpu in state.smi.gpus if gpu.address in chosen)
    return [(gpu, entry) for gpu, entry in pairs if layout.difference(gpu, entry)]


def _cut(gpu: SmiGpu, entry: Entry) -> SmiGpu:
    profiles = sorted(Counter(entry.devices).elements(), reverse=True)
    devices = tuple(
        MigDevice(index, index, 0, None, names.without_suffix(profile), "", UNKNOWN_MINOR, UNKNOWN_MINOR)
        for index, profile in enumerate(profiles)
    )
    return replace(gpu, mig=entry.enabled, mig_devices=devices)


def gpus_after(state: State, entries: Sequence[Entry]) -> list[SmiGpu]:
    cut = {gpu.address: _cut(gpu, entry) for gpu, entry in differing(state, entries)}
    return [cut.get(gpu.address, gpu) for gpu in state.smi.gpus]


def steps(
    boards: Sequence[Board],
    changing: Mapping[str, Entry],
    placed: Mapping[str, Sequence[Instance]],
    paused: Sequence[str],
) -> list[str]:
    """What a change to these GPUs would stop, destroy and reset."""
    lines = [f"stop {unit}, and start it again afterwards" for unit in paused]
    for board in boards:
        entry = changing[board.gpu.address]
        if not change.can_grow(board, placed.get(board.gpu.address, ())):
            lines.append(f"destroy the MIG instances of {board}: {change.described(board)}")
        if change.needs_reset(board, entry.enabled):
            lines.append(f"reset {board}, which drops settings made by hand; if it cannot be reset, a reboot is due")
        lines.append(f"leave {board} with {names.described(entry.enabled, entry.devices)}")
    return lines
