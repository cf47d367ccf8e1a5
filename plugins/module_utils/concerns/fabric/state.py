"""The NVLink fabric's software and services."""

from __future__ import annotations

from ...base.frozen import field, frozen
from ...base.setting import Setting
from ...system.gpus.catalog.fabric import MANAGER
from ...system.gpus.state import PciDevice


@frozen
class FabricUnit:
    file: str = ""
    masked: bool = False
    gated: bool = False  # it has our drop-in
    status: str = "inactive"
    since: float = 0  # its last start, in seconds after the boot
    pause: float | None = None  # the seconds that it was down before that start, if it had run earlier in this boot


@frozen
class Fabric:
    # Component -> the driver version that it is made for; empty when that is unknown, and for nvlsm.
    installed: dict[str, str] = field(default_factory=dict)
    # NVLink 5 switches are not on the bus: they are managed through these ConnectX functions.
    bridges: tuple[PciDevice, ...] = ()
    units: dict[str, FabricUnit] = field(default_factory=dict)
    # The cgroup of a Fabric Manager that runs outside its own unit.
    manager_elsewhere: str = ""
    left_alone: bool = False
    bridge_modules: tuple[str, ...] = ()  # those that are loaded
    # The kernels that have ib_umad. Looked up only where NVLink 5 is a concern.
    umad_kernels: tuple[str, ...] = ()
    # The list of nodes that IMEX is set to read, when there is none.
    imex_lacks: str = ""
    # The GPUs that had joined an earlier Fabric Manager when this one started. None if nothing was noted.
    joined_earlier: tuple[str, ...] | None = None
    mode: Setting | None = None  # FABRIC_MODE in fabricmanager.cfg

    def unit(self, component: str) -> FabricUnit:
        return self.units.get(component, FabricUnit())

    def is_running(self, component: str) -> bool:
        elsewhere = component == MANAGER and bool(self.manager_elsewhere)
        return elsewhere or self.unit(component).status in ("active", "reloading")
