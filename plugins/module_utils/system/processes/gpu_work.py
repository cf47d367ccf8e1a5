"""The processes that do work on the GPUs, as opposed to the daemons that only keep them open."""

from __future__ import annotations

from typing import Collection, Iterable, Sequence

from ...base import layout
from ...base.errors import NodeError
from ...node_state import State
from ..gpus.catalog.daemons import DCGM_PROGRAM, DRIVER_UNITS, MPS_CONTROL, MPS_SERVER, PAUSED_UNITS
from ..gpus.catalog.fabric import SERVICES
from ..gpus.state import Holder, SmiGpu

# By name, since they also run by hand, in containers and under other units. The kernel keeps 15 characters of a name.
DAEMON_NAMES = frozenset(
    name[:15]
    for name in (
        layout.DAEMON,
        *(service.program for service in SERVICES.values()),
        "nvlsm",
        DCGM_PROGRAM,
        "dcgm-exporter",
        MPS_CONTROL,
        MPS_SERVER,
        "nvidia-smi",
    )
)
DAEMON_UNITS = (
    layout.DEVICES_SERVICE,
    layout.READY_SERVICE,
    layout.CDI_SERVICE,
    layout.METRICS_SERVICE,
    *PAUSED_UNITS,
    *DRIVER_UNITS,
    *(service.unit for service in SERVICES.values()),
)
MOST_NAMED = 8
DRAIN_FIRST = "Drain the node first, as gpunode.core.upgrade does."


def persistenced_units(state: State) -> list[str]:
    """The units that may run nvidia-persistenced."""
    found = state.persistenced
    owners = (each.unit for each in found.owners if each.unit in found.holding_units)
    return list(dict.fromkeys((*found.roles, found.stock_unit, *owners, layout.STANDBY_SERVICE)))


def foreign_processes(state: State, holders: Iterable[Holder], extra_units: Collection[str]) -> list[Holder]:
    """The holders that are not ours to end: neither the node's own units nor `extra_units` run them."""
    # persistenced's unit may be one such as rc-local, which starts jobs too.
    shared, daemons = set(persistenced_units(state)), {each.pid for each in state.persistenced.host_daemons}
    ours = {*DAEMON_UNITS, *state.systemd.own_units}.difference(shared).union(extra_units)
    others = (each for each in holders if each.unit not in ours and each.pid not in daemons)
    return [each for each in others if not (each.unit in shared and layout.DAEMON.startswith(each.name))]


def gpu_work(state: State) -> list[Holder]:
    """The processes that would be harmed if the driver or the fabric went away, by process id."""
    jobs = [each for each in foreign_processes(state, state.gpu_holders, ()) if each.name not in DAEMON_NAMES]
    mps_clients = [client for server in state.mps.servers for client in server.clients]
    by_pid = {each.pid: each for each in (*mps_clients, *jobs)}
    return [by_pid[pid] for pid in sorted(by_pid)]


def listed(holders: Sequence[Holder]) -> str:
    """The holders as a part of a message. A training job may have hundreds of processes."""
    named = ", ".join(str(each) for each in holders[:MOST_NAMED])
    if len(holders) > MOST_NAMED:
        return f"{named} and {len(holders) - MOST_NAMED} more"
    return named


def refusal(jobs: Sequence[Holder], change: str, way_out: str) -> str:
    """The message for a change that waits for these jobs."""
    return (
        f"The GPUs are in use by {listed(jobs)}, and this run would {change}. {way_out} "
        "Or run again once they have ended, or give consent with gpunode_interrupt_jobs: true."
    )


def jobs_on(state: State, gpus: Iterable[SmiGpu]) -> list[Holder]:
    """The work that has one of these GPUs open."""
    minors = {gpu.minor for gpu in gpus}
    return [each for each in gpu_work(state) if minors.intersection(each.minors)]


def require_no_jobs(jobs: list[Holder], change: str) -> None:
    if jobs:
        raise NodeError(
            f"{change} under running work: {listed(jobs)}. Drain the node and run again, "
            "or set gpunode_interrupt_jobs: true (interrupt_jobs, for a module)."
        )
