"""GDRCopy's module and device node, and what the role has installed."""

from __future__ import annotations

from ...base.frozen import frozen
from ...system.gpus.state import DeviceNode
from .catalog import DEVICE


@frozen
class Record:
    """It is written before the first packages come, with no version until they are in place."""

    version: str = ""
    driver: str = ""  # the version and type of the driver that the module was built for


@frozen
class Gdrcopy:
    record: Record | None = None  # None unless the installation is ours
    wanted: bool = False  # our unit is there
    built_for: tuple[str, ...] = ()  # of the running kernel and the next, those that have the module
    in_use: bool = False
    node: DeviceNode = DeviceNode(DEVICE, 0, 0, "missing")  # it is frozen
    driver_sources: bool = False  # which the module is built against
