"""Where the GPUs and the adapters hang on the PCI tree."""

from __future__ import annotations

from ...base.frozen import frozen


@frozen
class Link:
    """Lanes, and GT/s for each lane. Zero is for what the device does not tell, as in most virtual machines."""

    width: int = 0
    speed: float = 0.0


@frozen
class Place:
    host_bridge: str = ""  # such as pci0000:15
    bridges: tuple[str, ...] = ()  # their addresses, from the root port down
    numa_node: int | None = None
    link: Link = Link()  # as it is now
    best_link: Link = Link()  # that the device can do
    slot_link: Link = Link()  # and the port above it
