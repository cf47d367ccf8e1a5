"""What runs on a machine, as far as the seal must know."""

from __future__ import annotations

from dataclasses import dataclass

from .hardware import Holder


@dataclass(frozen=True)
class Workloads:
    gpu_work: tuple[Holder, ...] = ()
    containers: tuple[Holder, ...] = ()  # one process of each
    schedulers: tuple[tuple[str, Holder], ...] = ()  # the scheduler's name, and a daemon of it
