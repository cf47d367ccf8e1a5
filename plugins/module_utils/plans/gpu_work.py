"""Which processes do work on the GPUs, as opposed to the daemons that only keep them open."""

from __future__ import annotations

from typing import Sequence

from ..catalog import dcgm, layout, mps
from ..catalog.fabric import SERVICES
from ..state.hardware import Holder
from ..state.node import State
from .upgrade import chain

# By name, since they also run by hand, in containers and under other units. The kernel keeps 15 characters of a name.
ATTENDANTS = frozenset(
    name[:15]
    for name in (
        layout.DAEMON,
        *(service.program for service in SERVICES.values()),
        "nvlsm",
        dcgm.ENGINE_PROGRAM,
        "dcgm-exporter",
        mps.CONTROL,
        mps.SERVER,
        "nvidia-smi",
    )
)
MOST_NAMED = 8
DRAIN_FIRST = "Drain the node first, as gpunode.core.upgrade does."


def gpu_work(state: State) -> list[Holder]:
    """The processes that would be harmed if the driver or the fabric went away, by process id."""
    jobs = [each for each in chain.strangers(state, state.gpu_holders, ()) if each.name not in ATTENDANTS]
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
