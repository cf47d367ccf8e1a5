"""What the doctor reads of the driver's packages, its build and its libraries."""

from __future__ import annotations

from ...base.frozen import frozen
from ...system.permissions.state import Access


@frozen
class Updates:
    """Unattended upgrades."""

    timers: tuple[str, ...] = ()  # those that install updates, if they are enabled
    spared: tuple[str, ...] = ()  # patterns for the start of a package's name


@frozen
class Sources:
    """Of NVIDIA's apt repositories."""

    junk: tuple[str, ...] = ()  # files that are no list of sources
    lost_keys: tuple[str, ...] = ()
    closed_keys: tuple[Access, ...] = ()


@frozen
class DkmsModule:
    name: str
    version: str
    lost_source: str = ""


@frozen
class Build:
    """What it takes to make the module for the kernel that will boot."""

    dkms: tuple[DkmsModule, ...] = ()
    # These are read only when that kernel has no module.
    missing_tools: tuple[str, ...] = ()
    unlisted: tuple[str, ...] = ()  # module files that modules.dep lacks
    installer_error: str = ""
    autoinstall_off: bool = False  # DKMS builds for no new kernel. This is always read


@frozen
class Library:
    """One of the driver's, such as libcuda, in its directory."""

    stem: str  # the path up to .so
    versions: tuple[str, ...] = ()  # of the files that are there and not empty
    target: str = ""  # where the soname link leads, if anything is there
    empty: bool = False
    cached: bool | None = None
