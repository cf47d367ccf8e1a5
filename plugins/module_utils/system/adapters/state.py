"""The node's RDMA adapters: the functions on the PCI bus, and the devices that the kernel's RDMA stack has made."""

from __future__ import annotations

from ...base.frozen import frozen
from .catalog import ACTIVE, AMAZON, DOWN


def card(address: str) -> str:
    """What the physical functions of one card have in common."""
    return address.partition(".")[0]


@frozen
class Function:
    """A ConnectX or EFA function on the PCI bus. It is there before any driver is."""

    address: str
    vendor: str
    device_id: str
    driver: str = ""
    reserved: str = ""  # what it is for, if not for this machine's jobs

    @property
    def is_efa(self) -> bool:
        return self.vendor == AMAZON


@frozen
class Gid:
    index: int
    address: str  # eight groups of four digits
    type: str = ""  # `IB/RoCE v1` or `RoCE v2`
    interface: str = ""


@frozen
class Port:
    number: int
    state: str  # such as ACTIVE, DOWN or INIT
    physical: str = ""  # such as LinkUp, Polling or Disabled
    link_layer: str = ""  # InfiniBand, Ethernet or Unknown
    rate: str = ""  # such as `400 Gb/sec (4X NDR)`
    gids: tuple[Gid, ...] = ()  # of an active Ethernet port

    @property
    def is_active(self) -> bool:
        return self.state == ACTIVE

    @property
    def has_link(self) -> bool:
        return self.state != DOWN

    @property
    def gbps(self) -> float:
        speed = self.rate.partition(" ")[0]
        return float(speed) if speed.replace(".", "", 1).isdecimal() else 0.0


@frozen
class Device:
    """An entry of /sys/class/infiniband. udev may have chosen its name, so only the address tells which card it is."""

    name: str
    address: str = ""  # of its PCI function; Soft-RoCE has none
    driver: str = ""
    firmware: str = ""
    board: str = ""
    verbs: str = ""  # its name under /dev/infiniband, such as uverbs0. Without ib_uverbs it has none
    interfaces: tuple[str, ...] = ()  # the network interfaces of the same function
    ports: tuple[Port, ...] = ()
    reserved: str = ""  # as for a Function
    driver_version: str = ""  # the kernel's own drivers have none
    virtual: bool = False  # a virtual function or a subfunction of a card that this machine drives

    def label(self, port: Port) -> str:
        return f"{self.name}:{port.number}"

    @property
    def is_efa(self) -> bool:
        return self.driver == "efa"

    @property
    def active_ports(self) -> tuple[Port, ...]:
        return tuple(port for port in self.ports if port.is_active)


@frozen
class Adapters:
    functions: tuple[Function, ...] = ()
    devices: tuple[Device, ...] = ()

    @property
    def for_jobs(self) -> tuple[Device, ...]:
        return tuple(each for each in self.devices if not each.reserved)

    @property
    def physical(self) -> tuple[Device, ...]:
        """Those for jobs that have a cable of their own. A container may see only virtual ones."""
        return tuple(each for each in self.for_jobs if not each.virtual) or self.for_jobs

    @property
    def present(self) -> bool:
        """Whether jobs could use RDMA here, once a stack is installed."""
        return bool(self.for_jobs) or any(not each.reserved for each in self.functions)
