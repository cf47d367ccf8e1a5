"""The steps that change a running node. Plans list them; `apply.perform` carries them out."""

from __future__ import annotations

from typing import TYPE_CHECKING, Iterable, Union

from ...base.actions import Action
from ...base.frozen import frozen
from ...base.layout import GPU_RECORD, STANDBY_SERVICE
from ..gpus.state import DeviceNode

if TYPE_CHECKING:  # making the state's classes is a third of a boot step's start
    from ...node_state import State

UNIT_TIMEOUT = 330


@frozen
class Run:
    argv: tuple[str, ...]
    timeout: float = 120
    hint: str = ""  # added to the error
    optional: bool = False  # a failure is for the verification to report
    unit: str = ""  # whose journal explains a failure
    action: Action | None = None  # for the run's list, where the command does not show what it does

    def __str__(self) -> str:
        return " ".join(self.argv)


@frozen
class MakeNode:
    node: DeviceNode

    def __str__(self) -> str:
        return f"mknod {self.node.path} c {self.node.major} {self.node.minor}"


@frozen
class Link:
    path: str
    target: str

    def __str__(self) -> str:
        return f"ln -s {self.target} {self.path}"


@frozen
class Remove:
    path: str

    def __str__(self) -> str:
        return f"rm {self.path}"


@frozen
class Terminate:
    pid: int

    def __str__(self) -> str:
        return f"kill {self.pid} (nvidia-persistenced)"


@frozen
class AwaitDaemon:
    def __str__(self) -> str:
        return "wait for nvidia-persistenced's socket"


@frozen
class AwaitJobs:
    """Waits for the units' jobs for a bounded time. It is no fault when they are not done."""

    units: tuple[str, ...]
    running_only: bool = False  # a job that still waits for its turn may be waiting for this very run

    def __str__(self) -> str:
        return f"wait for {', '.join(self.units)}"


@frozen
class EnablePersistence:
    def __str__(self) -> str:
        return "nvidia-smi -pm 1"


@frozen
class RecordGpus:
    def __str__(self) -> str:
        return f"write {GPU_RECORD}"


Step = Union[Run, MakeNode, Link, Remove, Terminate, AwaitDaemon, AwaitJobs, EnablePersistence, RecordGpus]


def systemctl(*arguments: str, timeout: float = UNIT_TIMEOUT, optional: bool = False) -> Run:
    """A call of systemctl, whose last argument is the unit."""
    return Run(("systemctl", *arguments), timeout, optional=optional, unit=arguments[-1])


def alone(verb: str, unit: str, timeout: float = UNIT_TIMEOUT) -> Run:
    """Stops or restarts just this unit. What requires it would otherwise go down too, and a stop leaves that down."""
    return systemctl(verb, "--job-mode=ignore-requirements", unit, timeout=timeout)


def start_unit(state: State, unit: str, timeout: float = UNIT_TIMEOUT, optional: bool = False) -> list[Step]:
    """Starts the unit. During a boot it is only queued, since it may be ordered after the one that this run is in."""
    if not state.systemd.jobs:
        return [systemctl("start", unit, timeout=timeout, optional=optional)]
    ours = (unit, STANDBY_SERVICE, *state.systemd.own_units, *state.persistenced.roles)
    return [systemctl("start", "--no-block", unit), AwaitJobs(tuple(dict.fromkeys(ours)), running_only=True)]


def is_up(state: State, unit: str) -> bool:
    """Whether the unit is active or on its way."""
    return state.systemd.active.get(unit) == "active" or unit in state.systemd.jobs


def started(state: State, unit: str, timeout: float = UNIT_TIMEOUT, optional: bool = False) -> list[Step]:
    """Starts the unit unless it is up."""
    if is_up(state, unit):
        return []
    reset: list[Step] = [systemctl("reset-failed", unit)] if state.systemd.active.get(unit) == "failed" else []
    return [*reset, *start_unit(state, unit, timeout, optional)]


def forget(state: State, units: Iterable[str]) -> list[Step]:
    """Stops or resets units whose files are gone. systemd keeps them for as long as they are active or failed."""
    active = state.systemd.active
    return [systemctl("reset-failed" if active[unit] == "failed" else "stop", unit) for unit in units if unit in active]
