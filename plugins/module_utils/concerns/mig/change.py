"""Decides which GPUs must change, where their instances go, and whether they may."""

from __future__ import annotations

from collections import Counter
from typing import Mapping, Sequence

from ...base.errors import NodeError
from ...system.gpus.catalog.daemons import PAUSED_UNITS
from ...system.gpus.state import Holder, SmiGpu
from . import catalog, names
from .state import Board, Entry, Instance, Profile

Placed = Mapping[str, Sequence[Instance]]  # by address


def has(board: Board, entry: Entry) -> bool:
    """Whether the GPU has the entry's mode and devices, wherever they lie and whatever mode is pending."""
    return board.gpu.mig == entry.enabled and names.devices(board.instances) == entry.devices


def next_mode(gpu: SmiGpu) -> bool | None:
    return gpu.mig if gpu.condition.pending_mig is None else gpu.condition.pending_mig


def is_pending(gpu: SmiGpu) -> bool:
    return gpu.mig is not None and next_mode(gpu) != gpu.mig


def described(board: Board) -> str:
    pending = f" ({'off' if board.gpu.mig else 'on'} after a reset)" if is_pending(board.gpu) else ""
    return names.described(board.gpu.mig, names.devices(board.instances)) + pending


def needs_reset(board: Board, mode: bool | None) -> bool:
    return board.gpu.mig != mode and int(board.device_id or "0", 16) < catalog.HOPPER


def known_profiles(device_id: str) -> tuple[Profile, ...]:
    unit = catalog.SMALLEST_GB.get(device_id, 0)
    return tuple(
        Profile(f"{slices}g.{size * unit}gb{suffix}", number, most, starts, size)
        for slices, suffix, number, most, starts, size in catalog.SEVEN_SLICES
        if unit
    )


def _starts(wanted: Sequence[Profile], taken: int = 0) -> list[int] | None:
    if not wanted:
        return []
    for start in wanted[0].starts:
        places = ((1 << wanted[0].size) - 1) << start
        rest = None if places & taken else _starts(wanted[1:], taken | places)
        if rest is not None:
            return [start, *rest]
    return None


def _shortage(wanted: Sequence[Profile], offered: Sequence[Profile]) -> str:
    """What the GPU has too little of. The whole GPU is one of its profiles, so the largest shows all that it has."""
    for profile, count in Counter(wanted).items():
        if count > profile.most:
            return f"it takes at most {profile.most} x {profile.name}"
    needed, slices = sum(names.slices(each.name) for each in wanted), max(names.slices(each.name) for each in offered)
    if needed > slices:
        return f"that takes {needed} compute slices, and it has {slices}"
    used, there = zip(*(each.engines for each in wanted)), zip(*(each.engines for each in offered))
    if any(sum(counts) > max(limits) for counts, limits in zip(used, there)):
        return "it has too few media engines for them"
    return ""


def place(devices: Mapping[str, int], offered: Sequence[Profile]) -> tuple[Instance, ...]:
    """Places the devices, or says why they do not fit.

    The driver, left to choose, may take a place that a later one needs. And a device's UUID goes by its place.
    """
    by_name, groups = {each.name: each for each in offered}, names.grouped(devices)
    if unknown := [name for name, __ in groups if name not in by_name]:
        raise NodeError(f"it has no profile {unknown[0]}, only {', '.join(by_name)}")
    groups.sort(key=lambda group: (-by_name[group[0]].size, len(by_name[group[0]].starts), group))
    wanted = [by_name[name] for name, __ in groups]
    shortage = wanted and _shortage(wanted, offered)
    starts = None if shortage else _starts(wanted)
    if starts is None:
        places = (f"{each.name} takes {each.size} from {'/'.join(map(str, each.starts))}" for each in Counter(wanted))
        raise NodeError(shortage or f"their places in its memory would overlap ({'; '.join(places)})")
    return tuple(Instance(each.name, each.id, start, parts) for each, start, (__, parts) in zip(wanted, starts, groups))


def placed(boards: Sequence[Board], wanted: Mapping[str, Entry]) -> Placed:
    """The instances for each GPU. An unknown model that lists profiles only in MIG mode is left out until then."""
    found, faults = {}, []
    for board in boards:
        devices = wanted[board.gpu.address].devices
        offered = board.profiles or (() if board.gpu.mig else known_profiles(board.device_id))
        try:
            if offered or not devices:
                found[board.gpu.address] = place(devices, offered)
            elif board.gpu.mig:
                raise NodeError("`nvidia-smi mig -lgip` lists no profiles for it")
        except NodeError as error:
            faults.append((f"{names.described(True, devices)} does not fit", str(error), board))
    if faults:
        alike = ", ".join(str(board) for *fault, board in faults if tuple(fault) == faults[0][:2])
        raise NodeError(f"{faults[0][0]} {alike}, {faults[0][2].gpu.name}: {faults[0][1]}.")
    return found


def can_grow(board: Board, target: Sequence[Instance]) -> bool:
    """Whether the GPU reaches the target without destroying an instance."""
    wanted = {(each.profile_id, each.start): Counter(each.compute) for each in target}
    places = ((each, (each.profile_id, each.start)) for each in board.instances)
    return all(at in wanted and not Counter(each.compute) - wanted[at] for each, at in places)


def gpu_instance_calls(board: Board, target: Sequence[Instance]) -> list[tuple[str, ...]]:
    """The arguments of `nvidia-smi mig` that create the missing GPU instances. -C fills each with one compute one."""
    there = {each.start for each in board.instances}
    places: dict[tuple[str, ...], list[str]] = {("-C",): [], (): []}
    for each in target:
        if each.start not in there:
            is_whole = each.compute == (names.slices(each.profile),)
            places[("-C",) if is_whole else ()].append(f"{each.profile_id}:{each.start}")
    return [("-cgi", ",".join(listed), *flags) for flags, listed in places.items() if listed]


def compute_instance_calls(board: Board, target: Sequence[Instance]) -> list[tuple[str, ...]]:
    wanted = {each.start: Counter(each.compute) for each in target}
    lacking = {each.id: wanted.get(each.start, Counter()) - Counter(each.compute) for each in board.instances}
    return [
        ("-gi", str(number), "-cci", ",".join(str(catalog.COMPUTE_PROFILES[part]) for part in parts.elements()))
        for number, parts in lacking.items()
        if parts
    ]


def _users(board: Board, mode: bool) -> list[Holder]:
    """Who keeps the GPU from changing. An open file is only in the way of a reset."""
    idle = (each for each in board.holders if needs_reset(board, mode) and each.name not in catalog.YIELDING)
    return list({each.pid: each for each in (*board.jobs, *idle) if each.unit not in PAUSED_UNITS}.values())


def busy(boards: Sequence[Board], changing: Mapping[str, Entry], mps_runs: bool) -> list[str]:
    """A line for each GPU whose users are in the way. Any change stops MPS, which ends its clients on every GPU."""
    lines = []
    for board in boards:
        entry = changing.get(board.gpu.address)
        if entry and (users := _users(board, entry.enabled)):
            lines.append(f"{board} is in use by {', '.join(map(str, users))}")
        elif not entry and mps_runs and board.mps_clients:
            lines.append(f"{board} is shared through MPS with {', '.join(map(str, board.mps_clients))}")
    return lines


def rivalry(managers: Sequence[str]) -> str:
    return (
        f"MIG is already managed by {' and '.join(managers)}, which would undo this layout. Declare it there, or "
        "turn that off: `systemctl disable nvidia-mig-manager.service` for mig-parted's unit, "
        "migManager.enabled=false for the GPU Operator."
    )
