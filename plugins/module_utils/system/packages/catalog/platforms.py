"""The systems that the roles accept, where each gets a driver, and what that source calls its packages."""

from __future__ import annotations

from typing import Mapping, TypeVar

from ....base.frozen import field, frozen
from ...gpus.catalog.gpus import OPEN, PROPRIETARY
from .branches import since

Row = TypeVar("Row")
NVIDIA, DISTRO, RUNFILE, EXISTING = "nvidia", "distro", "runfile", "existing"
# `uname -m` -> the folder in NVIDIA's repository.
ARCHITECTURES = {"x86_64": "x86_64", "aarch64": "sbsa"}
NVIDIA_URL = "https://developer.download.nvidia.com/compute/cuda/repos"
RUNFILE_URL = "https://us.download.nvidia.com/tesla/{version}/NVIDIA-Linux-{architecture}-{version}.run"


@frozen
class Names:
    """Packages at the driver's version, and those with a version of their own.

    In a name, {branch}, {open} and {kernel} are filled in.
    """

    tied: tuple[str, ...] = ()
    free: tuple[str, ...] = ()


@frozen
class DriverNames:
    compute: Names  # no metapackage that brings the desktop's libraries
    graphics: Names
    # By module type.
    dkms: dict[str, Names] = field(default_factory=dict)
    precompiled: dict[str, Names] = field(default_factory=dict)


def row_for(rows: Mapping[int, Row], branch: int) -> Row:
    """The row for a branch. Each is keyed by the first branch that it holds for."""
    return rows[max(first for first in rows if first <= branch)]


def _tied(names: str, free: str = "") -> Names:
    return Names(tuple(names.split()), tuple(free.split()))


def _either(names: Names) -> dict[str, Names]:
    return {OPEN: names, PROPRIETARY: names}


NVIDIA_UBUNTU = {
    0: DriverNames(
        _tied("libnvidia-compute-{branch} nvidia-utils-{branch} nvidia-compute-utils-{branch} libnvidia-cfg1-{branch}"),
        _tied("libnvidia-gl-{branch} libnvidia-encode-{branch} libnvidia-decode-{branch}"),
        _either(_tied("nvidia-dkms-{branch}{open}")),
    ),
    590: DriverNames(
        _tied("libnvidia-compute nvidia-persistenced"),
        _tied("libnvidia-gl libnvidia-encode libnvidia-decode"),
        _either(_tied("nvidia-dkms{open}")),
    ),
}
_DEBIAN_GRAPHICS = _tied("nvidia-driver-libs libnvidia-encode1 libnvcuvid1")
NVIDIA_DEBIAN = {
    0: DriverNames(_tied("nvidia-driver-cuda"), _DEBIAN_GRAPHICS, _either(_tied("nvidia-kernel{open}-dkms"))),
}
_RPM_COMPUTE, _RPM_GRAPHICS = _tied("nvidia-driver-cuda"), _tied("nvidia-driver-libs")
_RPM_DKMS = {OPEN: _tied("kmod-nvidia-open-dkms"), PROPRIETARY: _tied("kmod-nvidia-latest-dkms")}
RPM = {
    # nvidia-smi opens NVML at run time, and before 560 no package requires it.
    0: DriverNames(_tied("nvidia-driver-cuda nvidia-driver-NVML"), _RPM_GRAPHICS, _RPM_DKMS),
    560: DriverNames(_RPM_COMPUTE, _RPM_GRAPHICS, _RPM_DKMS),
}
UBUNTU = {
    0: DriverNames(
        _tied("nvidia-headless-no-dkms-{branch}-server{open} nvidia-utils-{branch}-server"),
        _tied("libnvidia-gl-{branch}-server libnvidia-encode-{branch}-server libnvidia-decode-{branch}-server"),
        _either(_tied("nvidia-headless-{branch}-server{open}")),
        _either(Names(free=("linux-modules-nvidia-{branch}-server{open}-{kernel}",))),
    ),
}
DEBIAN = {
    0: DriverNames(
        _tied("libcuda1 nvidia-smi", "nvidia-persistenced nvidia-modprobe"),
        _DEBIAN_GRAPHICS,
        _either(_tied("nvidia{open}-kernel-dkms")),
    ),
}
ALMALINUX = {0: DriverNames(_RPM_COMPUTE, _RPM_GRAPHICS, precompiled={OPEN: _tied("nvidia-open-kmod")})}


def _fabric(manager_before_580: str, library_suffix: str, infiniband: str) -> dict[int, dict[str, Names]]:
    nvlsm = Names(free=("nvlsm", *infiniband.split()))
    return {
        0: {"manager": _tied(manager_before_580), "nvlsm": nvlsm, "imex": _tied("nvidia-imex-{branch}")},
        580: {"manager": _tied("nvidia-fabricmanager"), "nvlsm": nvlsm, "imex": _tied("nvidia-imex")},
        # The daemons have their own versions now, and the old names are transitional.
        620: {
            "manager": _tied(f"libnvidia-fmdrv{library_suffix}", "nvidia-fabricmanager-direct"),
            "nvlsm": nvlsm,
            "imex": _tied(f"libnvidia-imex{library_suffix}", "nvidia-imex-direct"),
        },
    }


DEB_FABRIC = _fabric("nvidia-fabricmanager-{branch}", "1", "infiniband-diags")
RPM_FABRIC = _fabric("nvidia-fabric-manager", "", "infiniband-diags libibumad")
UBUNTU_FABRIC = {0: {"manager": _tied("nvidia-fabricmanager-{branch}"), "imex": _tied("nvidia-imex-{branch}")}}

# NVIDIA's installer stops without libc's headers. On apt systems gcc only recommends them.
INSTALLER_NEEDS = {"apt": ("libc6-dev",), "dnf": ()}


@frozen
class Key:
    file: str
    fingerprint: str


@frozen
class Source:
    """Packages of the driver. `branches` are those known to be there; the repository has the last word."""

    names: dict[int, DriverNames]
    branches: tuple[int, ...]
    fabric: dict[int, dict[str, Names]] = field(default_factory=dict)
    gains_branches: bool = True
    components: tuple[str, ...] = ()  # of the distribution's archive
    release_package: str = ""  # installs the repository
    folder: str = ""  # in NVIDIA's repository
    key: Key = field(default_factory=lambda: Key("", ""))
    streams: bool = False
    architectures: tuple[str, ...] = tuple(ARCHITECTURES)


@frozen
class System:
    id: str
    version: str
    package_manager: str
    sources: dict[str, Source] = field(default_factory=dict)  # in the order that `auto` prefers
    dkms_from: str = ""  # a release package, or EPEL
    newer_release: str = ""  # how to get later packages, where the repositories stay at the image's release


KEY_2022_DEB = Key("3bf863cc.pub", "EB693B3035CD5710E231E123A4B469963BF863CC")
KEY_2022_RPM = Key("D42D0685.pub", "610C7B14E068A878070DA4E99CD0A493D42D0685")
KEY_UBUNTU_2604 = Key("60DF8A40.pub", "14BAFBC7562AD710CA04E69905FBB6DA60DF8A40")
KEY_DEBIAN_13 = Key("8793F200.pub", "02182E60104FCDC26EAE1B8597A5D4CB8793F200")
KEY_EL_10 = Key("CDF6BA43.pub", "327FC5D76A76DC2099AEF71F7ABC4241CDF6BA43")

# RHEL has no package that adds EPEL.
EPEL = "EPEL"
EPEL_URL = "https://dl.fedoraproject.org/pub/epel"
EPEL_FINGERPRINTS = {
    "8": "94E279EB8D8F25B21810ADF121EA45AB2F86D6A1",
    "9": "FF8AD1344597106ECE813B918A3872BF3228467C",
    "10": "7D8D15CBFC4E62688591FB2633D98517E37ED158",
}


def _ubuntu(version: str, first_branch: int, key: Key) -> System:
    folder = f"ubuntu{version.replace('.', '')}"
    nvidia = Source(NVIDIA_UBUNTU, since(first_branch), DEB_FABRIC, folder=folder, key=key)
    distro = Source(UBUNTU, (580, 595, 615), UBUNTU_FABRIC, components=("restricted", "multiverse"))
    return System("ubuntu", version, "apt", {NVIDIA: nvidia, DISTRO: distro})


def _debian(version: str, own_branch: int, first_branch: int, key: Key) -> System:
    components = ("contrib", "non-free", "non-free-firmware")
    distro = Source(DEBIAN, (own_branch,), gains_branches=False, components=components)
    nvidia = Source(
        NVIDIA_DEBIAN,
        since(first_branch),
        DEB_FABRIC,
        components=("contrib",),
        folder=f"debian{version}",
        key=key,
    )
    return System("debian", version, "apt", {DISTRO: distro, NVIDIA: nvidia})


def _nvidia_rpm(folder: str, first_branch: int, key: Key = KEY_2022_RPM, streams: bool = True) -> Source:
    return Source(RPM, since(first_branch), RPM_FABRIC, folder=folder, key=key, streams=streams)


def _el(name: str, version: str) -> System:
    streamless = _nvidia_rpm("rhel10", 580, KEY_EL_10, streams=False)
    sources = {NVIDIA: streamless if version == "10" else _nvidia_rpm(f"rhel{version}", 535)}
    if name == "almalinux" and version != "8":
        release = "almalinux-release-nvidia-driver"
        sources[DISTRO] = Source(ALMALINUX, (580,), RPM_FABRIC, release_package=release)
    return System(name, version, "dnf", sources, dkms_from=EPEL if name == "rhel" else "epel-release")


_AMAZON = Source(RPM, (580,), RPM_FABRIC, release_package="nvidia-release", architectures=("x86_64",))
_AMAZON_RELEASE = (
    "Amazon Linux keeps an image's repositories at its release: run `dnf upgrade --releasever=latest`, or start from a "
    "newer image, and run again."
)
SYSTEMS = (
    _debian("12", 535, 570, KEY_2022_DEB),
    _debian("13", 550, 590, KEY_DEBIAN_13),
    System("ubuntu", "20.04", "apt"),
    _ubuntu("22.04", 535, KEY_2022_DEB),
    _ubuntu("24.04", 550, KEY_2022_DEB),
    _ubuntu("26.04", 595, KEY_UBUNTU_2604),
    *(_el(name, version) for name in ("rhel", "rocky", "almalinux") for version in ("8", "9", "10")),
    System(
        "amzn", "2023", "dnf", {DISTRO: _AMAZON, NVIDIA: _nvidia_rpm("amzn2023", 570)}, newer_release=_AMAZON_RELEASE
    ),
)

# Program -> the commands that rebuild one kernel's image.
INITRAMFS_TOOLS = {
    "update-initramfs": (("update-initramfs", "-u", "-k", "{release}"),),
    # dracut writes in place, and deletes the image when the disk is full. The node would not boot again.
    "dracut": (("dracut", "--force", "{staged}", "{release}"), ("mv", "--force", "{staged}", "{image}")),
}


def find(system_id: str, version: str) -> System | None:
    accepted = (version, version.partition(".")[0])
    return next((each for each in SYSTEMS if each.id == system_id and each.version in accepted), None)


def newer_release(system_id: str, version: str) -> str:
    """The advice for a package that the system's own repositories lack. Empty where they follow its updates."""
    system = find(system_id, version)
    return system.newer_release if system else ""
