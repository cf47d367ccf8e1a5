"""The driver that a node is to have, in terms that need no repository to be read yet."""

from __future__ import annotations

from ...base.frozen import field, frozen
from ...system.packages.repositories import Repositories

ABSENT = "absent"


@frozen
class PackageRequirement:
    """A package that the driver needs."""

    name: str
    tied: bool = False  # at the driver's version
    version: str = ""
    or_newest: bool = False  # when that version is gone
    optional: bool = False
    way_out: str = ""  # when it is not on offer
    former_name: str = ""  # will do as well, at the same version


@frozen
class PackageSet:
    """One way to get the driver, such as with DKMS or with precompiled modules."""

    wants: tuple[PackageRequirement, ...]
    precompiled: bool = False


@frozen
class Signing:
    required: bool = False
    key: str = ""
    certificate: str = ""
    given: bool = False  # the pair is the user's, not DKMS's own


@frozen
class Runfile:
    url: str = ""
    sha256: str = ""
    edition: str = ""  # what follows the version in its name, such as -grid-azure


@frozen
class InstallSpec:
    """What to install. upgrade.json stores these fields and those of their types, so their names must stay."""

    source: str  # also `existing`, to add fabric packages to another party's driver, and `absent`
    branch: int = 0
    module_type: str = ""
    version: str = ""  # this one or none
    preferred: str = ""  # this one if it can be had, else the newest of the branch
    newest: bool = False  # look for a newer version than the one installed
    recipes: tuple[PackageSet, ...] = ()  # the first that is on offer is used
    repositories: Repositories = field(default_factory=Repositories)
    stream: str = ""
    image: bool = False
    graphics: bool = False
    hold_kernel: bool = False
    second_type: bool = False  # the proprietary modules too, beside the open ones
    signing: Signing = field(default_factory=Signing)
    runfile: Runfile = field(default_factory=Runfile)

    @property
    def package_names(self) -> list[str]:
        """Every name that the repositories must be asked for."""
        required = (each for package_set in self.recipes for each in package_set.wants)
        return sorted({name for each in required for name in (each.name, each.former_name) if name})
