"""The RDMA stack: the distribution's, DOCA-OFED or EFA's."""

from __future__ import annotations

from ...base.frozen import field, frozen
from ...system.gpus.state import Holder


@frozen
class Record:
    """What the role installed. It is written before the change, and marked `complete` after it."""

    source: str = ""
    version: str = ""
    kernel: str = ""  # the one that was to boot
    holds: tuple[str, ...] = ()
    complete: bool = False


@frozen
class Provider:
    """The library through which libibverbs drives one kind of device."""

    name: str
    is_listed: bool = True  # in a file of libibverbs.d
    wanted: str = ""  # the file that libibverbs would load, if that is missing
    others: tuple[str, ...] = ()  # files in its place, which are for another libibverbs


@frozen
class Rdma:
    kind: str = ""  # distro, mlnx_ofed, doca or efa; empty without a stack
    version: str = ""  # rdma-core's, OFED's, DOCA's or the EFA installer's
    has_verbs: bool = False  # libibverbs is there, with a provider for each device
    library: str = ""  # libibverbs
    providers: tuple[Provider, ...] = ()  # those that the devices need
    libfabric: str = ""
    ofi_plugin: str = ""  # the path of aws-ofi-nccl's library
    unbuilt: tuple[str, ...] = ()  # of the kernels that run and will boot, those without the vendor's modules
    stale_peermem: tuple[str, ...] = ()  # and those whose nvidia-peermem was linked against another stack
    for_fabric: bool = False  # the adapters are no plain server's Ethernet card
    without_device: tuple[str, ...] = ()  # the functions that have no RDMA device
    node_faults: dict[str, str] = field(default_factory=dict)  # path -> why it cannot be opened
    closed_nodes: dict[str, str] = field(default_factory=dict)  # path -> its mode, if only root may open it
    has_unit: bool = False
    reboot_due: bool = False
    record: Record = field(default_factory=Record)
    # These two are read only just before a change.
    users: tuple[Holder, ...] = ()  # the jobs that have an adapter open
    file_systems: tuple[str, ...] = ()  # the loaded modules of others that are built against the stack
