"""Bringing a running node in line with the files on its disk."""

from __future__ import annotations

from typing import Iterable

from ..catalog import layout, parts, platforms
from ..catalog.boot_steps import READY_EXTRA, STANDBY_SERVICE
from ..state.node import State
from .ordering import BootOrder
from .persistenced import is_settled, units_to_stop
from .steps import (
    UNIT_TIMEOUT,
    AwaitDaemon,
    AwaitJobs,
    EnablePersistence,
    Remove,
    Run,
    Step,
    Terminate,
    alone,
    systemctl,
)

INITRAMFS_TIMEOUT = 900
# The longest readiness time-out that gpunode_boot accepts; systemd ends the wait before we do.
READY_TIMEOUT = 9999 + READY_EXTRA + 30


def start_unit(state: State, unit: str, timeout: float = UNIT_TIMEOUT, optional: bool = False) -> list[Step]:
    """During a boot, a unit may be ordered after the one that this run is part of. Then it is left in the queue."""
    if not state.systemd.jobs:
        return [systemctl("start", unit, timeout=timeout, optional=optional)]
    ours = (unit, STANDBY_SERVICE, *state.systemd.own_units, *state.persistenced.roles)
    return [systemctl("start", "--no-block", unit), AwaitJobs(tuple(dict.fromkeys(ours)), running_only=True)]


def started(state: State, unit: str, timeout: float = UNIT_TIMEOUT, optional: bool = False) -> list[Step]:
    if state.systemd.active.get(unit) == "active" or unit in state.systemd.jobs:
        return []
    reset: list[Step] = [systemctl("reset-failed", unit)] if state.systemd.active.get(unit) == "failed" else []
    return [*reset, *start_unit(state, unit, timeout, optional)]


def rebuild_initramfs(state: State, tool: str) -> list[Step]:
    """The initramfs carries a copy of modprobe.d. Only the boot kernel's is touched: the others are the way back."""
    if not state.pending.initramfs or not tool:
        return []
    kernel = state.kernels.get(state.kernels.boot)
    directory, __, name = kernel.initramfs.rpartition("/")
    names = {"release": kernel.release, "image": kernel.initramfs, "staged": f"{directory}/.{name}.gpunode-new"}
    commands = platforms.INITRAMFS_TOOLS[tool]
    return [Run(tuple(word.format(**names) for word in command), INITRAMFS_TIMEOUT) for command in commands]


def reload_systemd(state: State, force: bool) -> list[Step]:
    if not state.systemd.reload_due or (state.systemd.reload_would_break and not force):
        return []
    return [Run(("systemctl", "daemon-reload")), Remove(layout.RELOAD_DUE)]


def driver_is_usable(state: State) -> bool:
    driver = state.driver
    return "nvidia_uvm" in driver.loaded_modules and driver.library_version in ("", driver.loaded_version)


def await_loaders(state: State) -> list[Step]:
    queued = tuple(unit for unit in BootOrder.of(state).loaders if unit in state.systemd.jobs)
    return [AwaitJobs(queued)] if queued and "nvidia" not in state.driver.loaded_modules else []


def start_devices(state: State) -> list[Step]:
    return started(state, layout.DEVICES_SERVICE) if layout.DEVICES_SERVICE in state.systemd.own_units else []


def settle_daemon(state: State, keep_stray: bool) -> list[Step]:
    """One reachable daemon in the owner's unit, and every pass-through up. A healthy owner is not touched."""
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
        steps += [Remove(layout.DAEMON_PID_FILE), *start_unit(state, owner)]
        steps += [] if state.systemd.jobs else [AwaitDaemon()]
        active = {unit: value for unit, value in active.items() if unit not in stopped}
    down = (unit for unit in found.pass_throughs if active.get(unit) != "active" and unit not in state.systemd.jobs)
    return steps + [step for unit in down for step in start_unit(state, unit)]


def enable_persistence(state: State) -> list[Step]:
    managed = state.persistenced.settled_owner
    return [EnablePersistence()] if managed and any(gpu.persistence is False for gpu in state.smi.gpus) else []


def _forget(state: State, units: Iterable[str]) -> list[Step]:
    """systemd keeps a unit whose file is gone for as long as it is active or failed."""
    active = state.systemd.active
    loaded = (unit for unit in units if unit in active)
    return [systemctl("reset-failed" if active[unit] == "failed" else "stop", unit) for unit in loaded]


def forget_parts(state: State) -> list[Step]:
    return _forget(state, (unit for unit in parts.UNITS if unit not in state.systemd.own_units))


def start_readiness(state: State, parts_follow: bool = False) -> list[Step]:
    """When the parts' modules follow, it is for them to change the GPUs, in order, and to report it."""
    units = (layout.READY_SERVICE,) if parts_follow else (*parts.UNITS, layout.READY_TARGET)
    own = (unit for unit in units if unit in state.systemd.own_units)
    steps = [step for unit in own for step in started(state, unit, READY_TIMEOUT, optional=True)]
    # During a boot, they would otherwise change the GPUs side by side with the modules and the verification.
    queued = any(unit in state.systemd.jobs for unit in parts.UNITS)
    return steps + [AwaitJobs(parts.CHAIN, running_only=True)] * queued


def stop_metrics(state: State) -> list[Step]:
    """Before the reload, which would leave a timer that has lost its files failed."""
    return [] if state.systemd.metrics_file else _forget(state, (layout.METRICS_TIMER, layout.METRICS_SERVICE))


def start_metrics(state: State) -> list[Step]:
    return started(state, layout.METRICS_TIMER) if state.systemd.metrics_file else []
