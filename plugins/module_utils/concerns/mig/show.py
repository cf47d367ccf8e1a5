"""The MIG layout for `gpunode show`. Only the list of instances has a name's suffix, and only root gets that list."""

from __future__ import annotations

from collections import Counter
from typing import Any, Callable, Sequence

from ...base.errors import NodeError
from ...base.shown import Adoption, Description
from ...node_state import State
from ...system.gpus import listing, readings
from ...system.gpus.state import SmiGpu
from ...system.stored_config.catalog import MIG
from . import change, layout, names
from .config import parse_layout
from .state import Board
from .summary import in_words

ReadBoards = Callable[[], Sequence[Board]]


def _gpus(state: State) -> Sequence[SmiGpu]:
    for gpu in (gpus := listing.reported(state)):
        readings.require(state, gpu, "current_mig", "the MIG mode")
    return gpus


def _listed(gpu: SmiGpu) -> dict[str, int]:
    return dict(Counter(each.profile or "unnamed" for each in gpu.mig_devices))


def describe(state: State, read_boards: ReadBoards) -> Description:
    gpus, unseen = _gpus(state), ""
    try:
        devices = [names.devices(board.instances) for board in read_boards()]
    except NodeError as error:
        devices, unseen = list(map(_listed, gpus)), f"suffixes such as +me, and empty GPU instances. {error}"
    capable = {index: gpu for index, gpu in enumerate(gpus) if gpu.mig is not None}
    facts = {
        "gpus": [
            {"index": index, "enabled": gpu.mig, "pending": gpu.condition.pending_mig, "devices": devices[index]}
            for index, gpu in capable.items()
        ],
        "other_managers": list(state.mig_managers),
    }
    lines = listing.folded({index: in_words(gpu, devices[index]) for index, gpu in capable.items()})
    lines += [f"managed by {each}" for each in state.mig_managers]
    return Description(lines or ["no GPU has it"], facts, unseen)


def _entry(board: Board) -> dict[str, Any]:
    return {"devices": dict(sorted(names.devices(board.instances).items()))} if board.gpu.mig else {"enabled": False}


def _obstacle(board: Board) -> str:
    """Why no entry of a layout would leave the GPU as it is, if none would."""
    if change.is_pending(board.gpu):
        return "a change of MIG mode is pending, which a layout would take back"
    if any(not each.compute for each in board.instances):
        return "a GPU instance has no compute instance, which a layout cannot say"
    try:
        (entry,) = parse_layout("its layout", [_entry(board)])
    except NodeError as error:
        return str(error).rstrip(".")
    agrees = change.has(board, entry) and not layout.difference(board.gpu, entry)
    return "" if agrees else "nvidia-smi's lists of instances and of devices disagree"


def _regrouped(board: Board) -> str:
    """A layout counts devices, and puts them into the fewest GPU instances."""
    fewer = len(names.grouped(names.devices(board.instances))) < len(board.instances)
    return "after a reboot, the same devices will share fewer GPU instances" if fewer else ""


def adopt(state: State, read_boards: ReadBoards) -> Adoption:
    in_use = any(gpu.mig or change.is_pending(gpu) for gpu in _gpus(state))
    if not in_use and MIG not in state.parts:
        return Adoption({})
    if state.mig_managers:
        managers = " and ".join(state.mig_managers)
        return Adoption({}, [f"MIG is managed by {managers}. The role refuses to work beside that, so it is left out."])
    boards = {each.index: each for each in read_boards() if each.gpu.mig is not None}
    obstacles = {index: _obstacle(board) for index, board in boards.items()}
    comments = [f"Left out, {each}." for each in listing.folded(obstacles)]
    if comments and MIG in state.parts:  # to drop a GPU from the stored layout turns its MIG off
        return Adoption({}, [*comments, "So there is no layout here, and the one that the node has stored stays."])
    usable = {index: board for index, board in boards.items() if not obstacles[index]}
    comments += [f"{each}." for each in listing.folded({index: _regrouped(board) for index, board in usable.items()})]
    groups = listing.alike({index: _entry(board) for index, board in usable.items()})
    entries = [{"gpus": listing.selected(state, indexes), **entry} for entry, indexes in groups]
    return Adoption({"nvidia_mig_layout": entries} if entries else {}, comments)
