"""NCCL's settings, and what else decides which network it will choose."""

from __future__ import annotations

from ...base.frozen import field, frozen
from ...base.setting import Setting
from ...system.pcie.state import Place


@frozen
class Nccl:
    """What the plan needs of /etc/nccl.conf. Only the variables of NCCL and libfabric are listed."""

    conf: dict[str, str] = field(default_factory=dict)  # empty for a value that is withheld, or not plainly written
    obstacle: str = ""  # why the file cannot be merged
    rewritten_by: str = ""  # a unit that writes it at each boot


@frozen
class Address:
    interface: str
    address: str
    running: bool = True
    usb: bool = False
    default_route: bool = False  # the interface has one


@frozen
class TopologyFile:
    path: str = ""  # empty if NCCL has none to read
    fault: str = ""
    gpus: tuple[str, ...] = ()
    places: dict[str, Place] = field(default_factory=dict)


@frozen
class Partition:
    """The entry of an InfiniBand port's table of partition keys that NCCL takes."""

    key: int | None = None  # None if the table is not that long
    usable: int | None = None  # the index of an entry with full membership


@frozen
class NcclJob:
    """What NCCL finds in a job that the caller starts outside a container."""

    settings: dict[str, Setting] = field(default_factory=dict)  # those in force, of the ones that decide the network
    misread: tuple[str, ...] = ()  # each with its place, and without its value
    addresses: tuple[Address, ...] | None = None  # in the order in which NCCL meets them; None for an image
    topology: TopologyFile = field(default_factory=TopologyFile)
    graph_fault: str = ""  # of NCCL_GRAPH_FILE
    graph_gpus: int = 0  # how many it names
    partitions: dict[str, Partition] = field(default_factory=dict)  # by port, as in mlx5_0:1
    virtual_machine: bool = False

    def text(self, name: str) -> str:
        return self.settings[name].value if name in self.settings else ""

    def shown(self, *names: str) -> list[str]:
        """Those of these variables that are set, each with its place."""
        return [str(self.settings[name]) for name in names if name in self.settings]
