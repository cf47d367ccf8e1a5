"""What the node's own files say about the GPUs that it should have."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Census:
    expected: int = 0  # 0 when nothing says
    source: str = ""  # the file that says so
    addresses: tuple[str, ...] = ()  # where they were on the PCI bus, if that is on record
    machine_type: str = ""  # the product name in the DMI data
    outdated: bool = False  # the record lacks GPUs that are there now
