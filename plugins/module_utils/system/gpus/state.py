"""Devices, as the PCI bus, /dev and nvidia-smi show them."""

from __future__ import annotations

from ...base.frozen import field, frozen
from ...concerns.settings.state import Tuning


def sysfs_address(domain: str, rest: str) -> str:
    """A PCI address as sysfs spells it: the domain has four digits, or as many as it needs."""
    return f"{domain.lstrip('0').zfill(4)}:{rest}".lower()


@frozen
class PciDevice:
    address: str
    device_id: str
    name: str = ""
    driver: str = ""
    subsystem_id: str = ""

    @property
    def set_aside(self) -> bool:
        """Whether it is reserved for virtual machines."""
        return "vfio" in self.driver or self.driver in ("pci-stub", "pciback")


@frozen
class DeviceNode:
    """A node that the loaded driver should have, and what is there."""

    path: str
    major: int
    minor: int
    status: str = "ok"  # or missing, stale, or contained: right only in the /dev of the driver's container
    found: str = ""
    linked: bool = True
    essential: bool = True
    mode: int = 0o666
    uid: int = 0
    gid: int = 0
    creatable: bool = True

    @property
    def link(self) -> str:
        return f"/dev/char/{self.major}:{self.minor}"


@frozen
class Condition:
    """What nvidia-smi says of a GPU's health and use. Faults are named as its XML names them."""

    lost: bool = False
    recovery: str = ""  # the action that the driver asks for, which may be `None`
    uncorrectable: int = 0  # ECC errors since the last reset
    retired_pages: int = 0
    repairs_pending: tuple[str, ...] = ()
    beyond_repair: tuple[str, ...] = ()
    slowdowns: tuple[str, ...] = ()
    fabric_faults: tuple[str, ...] = ()
    link_width: int | None = None
    max_link_width: int | None = None
    chip_to_chip: bool = False
    performance_state: str = ""
    virtualization: str = ""
    licence: str = ""  # a vGPU's
    pending_mig: bool | None = None
    mig_devices: int = 0  # older bundles have this count, and no list of them
    compute_processes: int = 0
    free_mib: int | None = None
    errors: dict[str, str] = field(default_factory=dict)  # what stands in the place of a mode or a limit


@frozen
class MigDevice:
    """A compute instance, which is what a job gets. The minors are those of /dev/nvidia-caps/nvidia-capN."""

    index: int
    gpu_instance: int
    compute_instance: int
    memory_mib: int | None = None
    profile: str = ""  # as `nvidia-smi -L` has it, which may leave out a suffix such as +me
    uuid: str = ""
    gpu_instance_minor: int | None = None
    compute_instance_minor: int | None = None


@frozen
class Holder:
    """A process that has GPUs open."""

    pid: int
    name: str
    unit: str = ""
    minors: tuple[int, ...] = ()

    def __str__(self) -> str:
        unit = f", {self.unit}" if self.unit else ""
        return f"{self.name} (process {self.pid}{unit})"


@frozen
class SmiGpu:
    address: str
    name: str = ""
    uuid: str = ""
    minor: int | None = None
    memory_mib: int | None = None
    persistence: bool | None = None
    mig: bool | None = None
    compute_mode: str = ""
    fabric_state: str = ""
    fabric_status: str = ""
    condition: Condition = field(default_factory=Condition)
    tuning: Tuning = field(default_factory=Tuning)
    mig_devices: tuple[MigDevice, ...] = ()


@frozen
class Smi:
    """nvidia-smi's report. `status` is not_run, ok, failed or timed_out."""

    status: str = "not_run"
    error: str = ""
    driver_version: str = ""
    cuda_version: str = ""
    gpus: tuple[SmiGpu, ...] = ()
    corrupt_inforom: bool = False


@frozen
class Census:
    """What the node's own files say about the GPUs that it should have."""

    expected: int = 0  # 0 when nothing says
    source: str = ""  # the file that says so
    addresses: tuple[str, ...] = ()  # where they were on the PCI bus, if that is on record
    machine_type: str = ""  # the product name in the DMI data
    outdated: bool = False  # the record lacks GPUs that are there now
