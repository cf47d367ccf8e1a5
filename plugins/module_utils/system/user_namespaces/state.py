"""What decides whether a container runtime may make user namespaces for a user without privileges."""

from __future__ import annotations

from ...base.frozen import field, frozen
from .catalog import RESTRICTION


@frozen
class Profile:
    """An enabled AppArmor profile that is attached to the program."""

    file: str
    name: str
    allows: bool = True
    needs_apparmor_4: bool = False
    loaded: bool | None = None  # None where the kernel's list was not read


@frozen
class UserNamespaces:
    program: str = ""  # the real path of the runtime's program that makes them
    sysctls: dict[str, int] = field(default_factory=dict)  # those that the running kernel has
    has_apparmor: bool = False
    has_apparmor_4: bool = False
    profiles: tuple[Profile, ...] = ()
    has_own_profile: bool = False  # whatever that is attached to

    @property
    def restricted(self) -> bool:
        return bool(self.sysctls.get(RESTRICTION))
