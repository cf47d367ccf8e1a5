"""The counters of the adapters' ports, now and earlier in this boot."""

from __future__ import annotations

from ...base.frozen import field, frozen


@frozen
class Reading:
    uptime: int = 0  # in seconds
    counters: dict[str, dict[str, int]] = field(default_factory=dict)  # by port, as in mlx5_0:1, and by file


@frozen
class Ports:
    now: Reading = field(default_factory=Reading)
    earlier: Reading | None = None
