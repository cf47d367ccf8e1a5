"""DCGM on a node, whoever installed it."""

from __future__ import annotations

from ...base.frozen import field, frozen


@frozen
class Dcgm:
    program: str = ""
    units: dict[str, str] = field(default_factory=dict)  # unit -> its file
    masked: tuple[str, ...] = ()
    managed: bool = False  # its packages are ours to hold, upgrade and remove
    exporter_managed: bool = False
    unfinished: bool = False  # a change of its packages was cut short
    library_uncached: bool = False  # so that our exporter would not start


@frozen
class Metrics:
    """What the exporter answers."""

    url: str
    error: str = ""
    uuids: tuple[str, ...] = ()  # of the GPUs that have a sample


@frozen
class Listen:
    address: str
    port: int

    def __str__(self) -> str:
        return f"[{self.address}]:{self.port}" if ":" in self.address else f"{self.address}:{self.port}"

    @property
    def from_here(self) -> Listen:
        """Where this machine reaches a service that listens so."""
        return Listen({"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.address, self.address), self.port)
