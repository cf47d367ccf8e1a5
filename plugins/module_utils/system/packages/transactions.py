"""A change of packages: what is on offer, what is planned, and what the package manager would make of it."""

from __future__ import annotations

from ...base.errors import NodeError
from ...base.frozen import field, frozen
from .catalog import family
from .state import Platform


@frozen
class Offer:
    name: str
    version: str
    origin: str


@frozen
class Transaction:
    version: str = ""
    install: tuple[tuple[str, str], ...] = ()  # name and version; any version when that is empty
    remove: tuple[str, ...] = ()
    pins: dict[str, str] = field(default_factory=dict)  # what dependencies must come out as
    precompiled: bool = False
    clean_slate: bool = False  # packages of two origins share names and files, so the old ones go first
    files: tuple[str, ...] = ()  # they hold all of `install` and what it needs, and no repository is read

    @property
    def empty(self) -> bool:
        return not self.install and not self.remove


@frozen
class Outcome:
    """What the package manager says that it would do."""

    installs: dict[str, str] = field(default_factory=dict)
    removes: tuple[str, ...] = ()
    error: str = ""


def held_by_others(platform: Platform) -> set[str]:
    held = {name for name, each in platform.packages.items() if each.held}
    return held.difference(platform.driver_packages, platform.record.holds)


def require_no_side_effects(outcome: Outcome, platform: Platform) -> None:
    """Refuses a change that removes other software, or moves a package that someone else holds."""
    if outcome.error:
        raise NodeError(f"The package manager could not simulate the change: {outcome.error}")
    members = platform.driver_packages
    if lost := [name for name in outcome.removes if name not in members and not family.matches(family.HELPERS, name)]:
        raise NodeError(
            f"That would remove {', '.join(lost)}, which the driver's packages are needed by or collide with. "
            "Remove them first, or choose a driver that they accept."
        )
    moved = [name for name in outcome.installs if name in held_by_others(platform)]
    if any(not name.startswith("kernel") for name in moved):  # rpm adds kernel packages beside the old ones
        raise NodeError(f"That would change {', '.join(moved)}, which someone holds. Release the hold and run again.")
