"""The steps that change a running node. Plans list them; `actions.perform` carries them out."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Union

from ..catalog.census import RECORD
from ..state.hardware import DeviceNode

UNIT_TIMEOUT = 330


@dataclass(frozen=True)
class Run:
    argv: tuple[str, ...]
    timeout: float = 120
    hint: str = ""  # added to the error
    optional: bool = False  # a failure is for the verification to judge
    unit: str = ""  # whose last words explain a failure

    def __str__(self) -> str:
        return " ".join(self.argv)


@dataclass(frozen=True)
class MakeNode:
    node: DeviceNode

    def __str__(self) -> str:
        return f"mknod {self.node.path} c {self.node.major} {self.node.minor}"


@dataclass(frozen=True)
class Link:
    path: str
    target: str

    def __str__(self) -> str:
        return f"ln -s {self.target} {self.path}"


@dataclass(frozen=True)
class Remove:
    path: str

    def __str__(self) -> str:
        return f"rm {self.path}"


@dataclass(frozen=True)
class Terminate:
    pid: int

    def __str__(self) -> str:
        return f"kill {self.pid} (nvidia-persistenced)"


@dataclass(frozen=True)
class AwaitDaemon:
    def __str__(self) -> str:
        return "wait for nvidia-persistenced's socket"


@dataclass(frozen=True)
class AwaitJobs:
    """For a bounded time, and it is no fault when they are not done."""

    units: tuple[str, ...]
    running_only: bool = False  # a job that still waits for its turn may be waiting for this very run

    def __str__(self) -> str:
        return f"wait for {', '.join(self.units)}"


@dataclass(frozen=True)
class EnablePersistence:
    def __str__(self) -> str:
        return "nvidia-smi -pm 1"


@dataclass(frozen=True)
class RecordGpus:
    def __str__(self) -> str:
        return f"write {RECORD}"


Step = Union[Run, MakeNode, Link, Remove, Terminate, AwaitDaemon, AwaitJobs, EnablePersistence, RecordGpus]


def systemctl(*arguments: str, timeout: float = UNIT_TIMEOUT, optional: bool = False) -> Run:
    """The last argument is the unit."""
    return Run(("systemctl", *arguments), timeout, optional=optional, unit=arguments[-1])


def alone(verb: str, unit: str, timeout: float = UNIT_TIMEOUT) -> Run:
    """Stops or restarts just this unit. What requires it would otherwise go down too, and a stop leaves that down."""
    return systemctl(verb, "--job-mode=ignore-requirements", unit, timeout=timeout)
