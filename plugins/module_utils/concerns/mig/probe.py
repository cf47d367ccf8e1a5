"""What a change of MIG layout must know beyond the facts, and who else manages MIG."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import replace
from typing import Sequence
from xml.etree import ElementTree

from ...base.errors import NodeError
from ...base.host import Host
from ...base.text import number
from ...node_state import State
from ...system.gpus.catalog.daemons import OPERATOR_MIG_MANAGER
from ...system.gpus.probe import smi
from ...system.gpus.state import Holder
from ...system.processes.probe import processes
from ...system.systemd.probe.unit_files import Units
from ..toolkit.catalog import MIG_MANAGER
from .catalog import OPERATOR_MANAGER
from .state import Board, Instance, Profile

NOT_FOUND = 6  # the exit status for a list that is empty

# The rows of the tables of `nvidia-smi mig`, whose widths and last columns vary between drivers.
N = r"(\d{1,4})"
NAME = r"MIG (\dg\.\S+)"
PROFILE = re.compile(rf"^\| +{N} +{NAME} +{N} +\d+/{N} +\S+ +\w+ +\d+ +{N} +{N} +\|\s+\| +\d+ +{N} +{N} +\|", re.M)
PLACEMENTS = re.compile(rf"^GPU +{N} Profile ID +{N} Placements? ?: \{{(\d{{1,2}}(?:,\d{{1,2}})*)\}}:(\d{{1,2}})", re.M)
GPU_INSTANCE = re.compile(rf"^\| +{N} +{NAME} +{N} +{N} +{N}:\d+ ", re.M)
COMPUTE_INSTANCE = re.compile(rf"^\| +{N} +{N} +MIG (\d)[cg]\.", re.M)


def parse_profiles(listed: str, placements: str) -> dict[int, tuple[Profile, ...]]:
    """The profiles by GPU index, from the output of -lgip and -lgipp."""
    places = {(gpu, own_id): (starts, size) for gpu, own_id, starts, size in PLACEMENTS.findall(placements)}
    found: dict[int, tuple[Profile, ...]] = defaultdict(tuple)
    for gpu, name, own_id, most, *engines in PROFILE.findall(listed):
        if (gpu, own_id) in places:
            starts, size = places[gpu, own_id]
            place = tuple(map(int, starts.split(","))), int(size)
            found[int(gpu)] += (Profile(name, int(own_id), int(most), *place, tuple(map(int, engines))),)
    return dict(found)


def parse_instances(gpu_instances: str, compute_instances: str = "") -> dict[int, tuple[Instance, ...]]:
    """The instances by GPU index, from the output of -lgi and -lci."""
    parts = defaultdict(list)
    for gpu, own_id, slices in COMPUTE_INSTANCE.findall(compute_instances):
        parts[gpu, own_id].append(int(slices))
    found: dict[int, tuple[Instance, ...]] = defaultdict(tuple)
    for gpu, name, profile, own_id, start in GPU_INSTANCE.findall(gpu_instances):
        compute = tuple(sorted(parts[gpu, own_id], reverse=True))
        found[int(gpu)] += (Instance(name, int(profile), int(start), compute, int(own_id)),)
    return dict(found)


def managers(host: Host, state: State, units: Units) -> tuple[str, ...]:
    unit = units.get(MIG_MANAGER)
    enabled = bool(unit.file) and not unit.masked and MIG_MANAGER in units.started_at_boot()
    operator = any(gpu.mig is not None for gpu in state.smi.gpus) and any(processes.named(host, OPERATOR_MANAGER))
    return tuple(name for name, is_there in ((MIG_MANAGER, enabled), (OPERATOR_MIG_MANAGER, operator)) if is_there)


def _listed(host: Host, state: State, option: str) -> str:
    result = smi.call(host, state.driver, ["mig", option])
    # One GPU with nothing to list sets the status, whatever the others have.
    if result.rc not in (0, NOT_FOUND, smi.CORRUPT_INFOROM):
        raise NodeError(f"`nvidia-smi mig {option}` failed: {result.complaint}")
    return result.out


def boards(host: Host, state: State) -> list[Board]:
    """Every GPU, with its instances."""
    device_ids = {each.address: each.device_id for each in state.gpus}
    listed = _listed(host, state, "-lgi") if any(gpu.mig for gpu in state.smi.gpus) else ""
    instances = parse_instances(listed, _listed(host, state, "-lci")) if parse_instances(listed) else {}
    return [
        Board(gpu, index, device_ids.get(gpu.address, ""), instances=instances.get(index, ()))
        for index, gpu in enumerate(state.smi.gpus)
    ]


def with_profiles(host: Host, state: State, found: Sequence[Board]) -> list[Board]:
    """Adds the GPUs' profiles. One that lists none, because MIG is off, gets those of another of its model."""
    listed = parse_profiles(*(_listed(host, state, option) for option in ("-lgip", "-lgipp")))
    of_model = {(each.device_id, each.gpu.name): listed[each.index] for each in found if each.index in listed}
    return [
        replace(each, profiles=listed.get(each.index) or of_model.get((each.device_id, each.gpu.name), ()))
        for each in found
    ]


def with_users(host: Host, state: State, found: Sequence[Board]) -> list[Board]:
    result = smi.call(host, state.driver, ["-q", "-x"])
    try:
        reports = {each.findtext("uuid"): each for each in smi.tree(result.out).findall("gpu")}
    except ElementTree.ParseError as error:
        raise NodeError(f"nvidia-smi does not say who uses the GPUs: {result.complaint}") from error
    holders = processes.holders(host)

    def job(process: ElementTree.Element) -> Holder:
        seen = processes.holder(host, number(process.findtext("pid") or "") or 0)
        return replace(seen, name=seen.name or process.findtext("process_name") or "")

    def used(board: Board) -> Board:
        listed = reports[board.gpu.uuid].findall("processes/process_info") if board.gpu.uuid in reports else []
        return replace(
            board,
            jobs=tuple(map(job, listed)),
            mps_clients=tuple(job(each) for each in listed if "M" in (each.findtext("type") or "")),
            holders=tuple(each for each in holders if board.gpu.minor in each.minors),
        )

    return list(map(used, found))
