"""The distribution, its packages and its repositories."""

from __future__ import annotations

from ...base.frozen import field, frozen
from .catalog import family


@frozen
class Package:
    version: str
    complete: bool = True
    held: bool = False


@frozen
class AptSource:
    file: str
    uri: str
    suite: str
    components: tuple[str, ...] = ()
    signed_by: str = ""


@frozen
class DnfRepository:
    file: str
    id: str
    url: str = ""
    enabled: bool = True


@frozen
class Record:
    """What the roles installed. It is written before the change, and marked `complete` after it."""

    source: str = ""
    version: str = ""
    module_type: str = ""
    precompiled: bool = False
    graphics: bool = False  # a runfile's, which no package shows
    checksum: str = ""  # a runfile's: GRID's has the version of the plain one
    certificate: str = ""
    holds: tuple[str, ...] = ()
    holds_kernel: bool = False
    boot_links: tuple[str, ...] = ()  # those that the change under way must not lose
    complete: bool = False


@frozen
class Platform:
    id: str = ""
    version: str = ""
    codename: str = ""
    name: str = ""
    architecture: str = ""
    packages: dict[str, Package] = field(default_factory=dict)
    dpkg_unfinished: bool = False
    dnf_repositories: tuple[DnfRepository, ...] = ()
    record: Record = field(default_factory=Record)
    free_mib: dict[str, int] = field(default_factory=dict)
    cloud_init_running: bool = False

    @property
    def driver_packages(self) -> dict[str, Package]:
        return {name: each for name, each in self.packages.items() if family.is_member(name, each.version)}
