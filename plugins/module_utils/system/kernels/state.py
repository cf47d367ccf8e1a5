"""The kernels, and the driver on disk and as loaded."""

from __future__ import annotations

from ...base.frozen import field, frozen


@frozen
class ModuleFile:
    path: str
    version: str = ""
    type: str = ""
    built_for: str = ""
    companions: tuple[str, ...] = ()
    signing_serial: str = ""  # of the certificate, in hex; empty when it is not signed
    has_empty_file: bool = False  # its own or a companion's, as a power cut leaves them


@frozen
class Kernel:
    release: str
    bootable: bool = False
    headers: bool = False
    module: ModuleFile | None = None
    initramfs: str = ""
    compiler: str = ""  # the program that built it
    lacks: tuple[str, ...] = ()  # modules that cloud kernels keep in a package of their own
    second: ModuleFile | None = None  # the proprietary type, on a node that carries both


@frozen
class Kernels:
    running: str = ""
    boot: str = ""
    installed: tuple[Kernel, ...] = ()
    signatures_enforced: bool = False
    enrolled_key: tuple[str, ...] = ()  # DKMS's own key and certificate, if the firmware trusts them
    second_versions: tuple[str, ...] = ()  # of the proprietary sources beside an open driver
    second_follows: bool = False  # a new kernel gets those modules too

    def get(self, release: str) -> Kernel:
        return next((kernel for kernel in self.installed if kernel.release == release), Kernel(release))

    def module_for(self, release: str) -> ModuleFile | None:
        """The NVIDIA module that this kernel would accept."""
        module = self.get(release).module
        return module if module and module.built_for in ("", release) else None

    def second_for(self, release: str) -> ModuleFile | None:
        """The proprietary twin of that module."""
        first, second = self.module_for(release), self.get(release).second
        same = first and second and (first.version, first.built_for) == (second.version, second.built_for)
        return second if same and second and "nvidia-uvm" in second.companions else None


@frozen
class Driver:
    root: str = "/"
    library_version: str = ""
    library_directory: str = ""
    programs: dict[str, str] = field(default_factory=dict)
    from_runfile: bool = False
    runfile_in_dkms: bool = False
    removed: bool = False  # by us, since the boot
    loaded_version: str = ""
    loaded_type: str = ""
    loaded_modules: tuple[str, ...] = ()
    distrusted_signers: dict[str, str] = field(default_factory=dict)  # serial number -> certificate
    nouveau_blocked: bool = False
    nouveau_in_use: bool = False
    own_dev: bool = False  # the root is a running container's, with device nodes of its own
    host_libc: str = ""  # its directory, when the root has a C library of its own
    grid_unit: str = ""  # the file of the licence daemon's unit, unless that is masked
    grid_managed: bool = False  # it has our drop-in
    vendor_installer: str = ""  # the image's own script for installing a driver

    @property
    def library_path(self) -> str:
        """For LD_LIBRARY_PATH. A driver container's C library does not fit the host's loader, so the host's leads."""
        return "" if self.root == "/" else ":".join(filter(None, (self.host_libc, self.library_directory)))

    @property
    def environment(self) -> dict[str, str]:
        """What the driver's programs need in order to run on the host."""
        return {"LD_LIBRARY_PATH": self.library_path} if self.library_path else {}

    def signature_fault(self, module: ModuleFile, running: ModuleFile | None = None) -> str:
        """Why Secure Boot would reject the driver's module. `running` is the running kernel's, by default the same."""
        taken = running or module
        was_loaded = self.loaded_version == taken.version and taken.signing_serial == module.signing_serial != ""
        return "" if was_loaded else self.signer_fault(module.path, module.signing_serial)

    def signer_fault(self, path: str, serial: str) -> str:
        """Why Secure Boot would reject a file. A key that is built into the kernel is unseen, so any other counts."""
        if not serial:
            return f"{path} is not signed"
        signer = self.distrusted_signers.get(serial.lstrip("0"))
        return f"{path} is signed with {signer}, which is not enrolled" if signer else ""


def is_signed_with(serial: str, certificate: str) -> bool:
    """Whether a signature's serial number is the certificate's. Both are given in upper-case hex."""
    return bool(serial) and serial in certificate
