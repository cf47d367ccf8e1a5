"""The steps that leave one nvidia-persistenced running in its owner's unit, and when they would harm jobs."""

from __future__ import annotations

from dataclasses import replace
from typing import Iterable

from ...base.layout import DAEMON, DAEMON_PID_FILE, OWNER, STANDBY_SERVICE
from ...node_state import State
from ...system.processes import gpu_work
from ...system.steps.steps import AwaitDaemon, EnablePersistence, Remove, Step, Terminate, alone, start_unit, systemctl
from .state import Daemon, Persistenced


def settle(state: State, keep_stray: bool) -> list[Step]:
    """Leaves one reachable daemon in the owner's unit, and every pass-through up. A healthy owner is not touched."""
    found, active = state.persistenced, state.systemd.active
    owner = found.settled_owner
    if not owner:
        return []
    managed = (*found.roles, STANDBY_SERVICE)
    steps: list[Step] = [systemctl("reset-failed", unit) for unit in managed if active.get(unit) == "failed"]
    if not is_settled(state, owner, keep_stray):
        # Every daemon deletes the socket as it ends, so all must go before one starts. Units that require
        # these stay up: their requirement is met again in a moment.
        stopped = units_to_stop(state, owner, found.roles)
        steps += [alone("stop", unit) for unit in stopped]
        steps += [Terminate(each.pid) for each in found.host_daemons]
        steps += [Remove(DAEMON_PID_FILE), *start_unit(state, owner)]
        if not state.systemd.jobs:
            steps.append(AwaitDaemon())
        active = {unit: value for unit, value in active.items() if unit not in stopped}
    down = (unit for unit in found.pass_throughs if active.get(unit) != "active" and unit not in state.systemd.jobs)
    return steps + [step for unit in down for step in start_unit(state, unit)]


def enable_persistence(state: State) -> list[Step]:
    managed = state.persistenced.settled_owner
    return [EnablePersistence()] if managed and any(gpu.persistence is False for gpu in state.smi.gpus) else []


def once_installed(state: State) -> State:
    """The node with the stock unit that a first driver brings, which the role then makes the owner."""
    found = state.persistenced
    if found.settled_owner or found.stock_unit_file or DAEMON in state.driver.programs:
        return state
    return replace(state, persistenced=replace(found, roles={found.stock_unit: OWNER}))


def strays(found: Persistenced) -> list[Daemon]:
    """Daemons in units that show no sign of starting them again: a login, cron, a first-boot script."""
    known = {found.stock_unit, STANDBY_SERVICE, *(owner.unit for owner in found.owners)}
    return [daemon for daemon in found.host_daemons if daemon.unit not in known]


def is_settled(state: State, owner: str, keep_stray: bool) -> bool:
    """Whether the one daemon runs where it should."""
    found, status = state.persistenced, state.systemd.active.get(owner)
    if owner in state.systemd.jobs and all(each.unit == owner for each in found.host_daemons):
        return True  # it is on its way
    daemon = found.reachable if len(found.host_daemons) == 1 else None
    if not daemon:
        return False
    if daemon.unit == owner:
        return status == "active"
    if owner == found.stock_unit:
        return keep_stray and daemon in strays(found)
    return daemon.unit == STANDBY_SERVICE and status != "failed"


def units_to_stop(state: State, owner: str, managed: Iterable[str]) -> list[str]:
    """The units that must stop before the owner can start its daemon."""
    holders = state.persistenced.holding_units.intersection((*managed, STANDBY_SERVICE))
    return sorted(unit for unit in {owner, *holders} if state.systemd.active.get(unit, "failed") != "failed")


def harm(state: State, owner: str, managed: Iterable[str], keep_stray: bool) -> str:
    """Why the daemon must stay as it is, if it must. A unit such as rc-local takes its jobs along when it stops."""
    jobs = gpu_work.gpu_work(state)
    if not jobs or not owner or is_settled(state, owner, keep_stray):
        return ""
    stopped = units_to_stop(state, owner, managed)
    if not stopped and not state.persistenced.host_daemons:
        return ""
    change = f"stop {' and '.join(stopped) or DAEMON}, to start the daemon anew in {owner}"
    return gpu_work.refusal(jobs, change, gpu_work.DRAIN_FIRST)
