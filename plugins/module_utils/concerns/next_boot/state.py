"""What the next boot will find. It can take seconds to read, so only the doctor asks for it."""

from __future__ import annotations

from ...base.frozen import field, frozen
from ...base.setting import Setting

# What is at fault: a vendor's module, its signature, a module that comes with the kernel, or the initramfs.
MODULE, SIGNATURE, IN_TREE, INITRAMFS = "module", "signature", "in_tree", "initramfs"


@frozen
class BootEntry:
    """The boot loader's default."""

    release: str = ""
    options: tuple[str, ...] = ()
    initrds: tuple[str, ...] = ()  # file names


@frozen
class ModuleInfo:
    path: str
    version: str = ""
    type: str = ""
    built_for: str = ""
    signing_serial: str = ""
    depends: tuple[str, ...] = ()
    firmware: tuple[str, ...] = ()
    damage: str = ""


@frozen
class Initramfs:
    path: str = ""
    damage: str = ""
    unread: str = ""  # why this machine could not look inside
    has_nouveau: bool = False
    blocks_nouveau: bool = False
    module: ModuleInfo | None = None
    host_only: bool = False


@frozen
class Loss:
    """Something that the node uses now, and would be without after the next boot."""

    kind: str
    detail: str
    dkms: str = ""  # name/version of what is to be built again


@frozen
class BootUnit:
    """A unit that has to do with the GPUs."""

    name: str
    enabled: bool = True
    lacks: tuple[str, ...] = ()  # programs, and units that it requires
    needs_gpu: str = ""  # the program that it runs whatever the hardware
    needs_network: str = ""  # the program that it runs without waiting for the network


@frozen
class NextBoot:
    entry: BootEntry = field(default_factory=BootEntry)
    unified_kernel: bool = False
    running: bool = False  # this is a node at work, and no image
    proven: bool = False  # by the running boot, so that the initramfs and the modules were not opened
    initramfs: Initramfs = field(default_factory=Initramfs)
    # The boot kernel's. None when this machine has no modinfo, or they are in an archive.
    modules: tuple[ModuleInfo, ...] | None = None
    missing_dependencies: tuple[str, ...] = ()
    missing_firmware: tuple[str, ...] = ()
    dkms_trees: tuple[str, ...] = ()
    dkms_error: str = ""
    forces_signatures: bool = False  # the kernel's configuration
    demands_signatures: bool = False  # by that, its command line or Secure Boot
    certificate: str = ""  # the one that the roles were to sign with, in hex
    has_nouveau: bool = False
    blocking_rules: tuple[Setting, ...] = ()
    blacklisted: tuple[Setting, ...] = ()  # these only keep udev from loading the driver
    loaded_blindly: tuple[str, ...] = ()  # modules-load.d files that name an NVIDIA module
    libraries: dict[str, str] = field(default_factory=dict)  # path -> version
    units: tuple[BootUnit, ...] = ()
    # Unit -> the units that start before it, in the boot as it will be: with our files.
    ordering: dict[str, tuple[str, ...]] = field(default_factory=dict)
    hardware_records: tuple[str, ...] = ()
    losses: tuple[Loss, ...] = ()
