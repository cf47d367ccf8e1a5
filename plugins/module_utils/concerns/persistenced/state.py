"""nvidia-persistenced: its daemons, and the units that run them."""

from __future__ import annotations

from ...base.frozen import field, frozen
from ...base.layout import OWNER, PASS_THROUGH, STANDBY_SERVICE, STOCK_UNIT


@frozen
class Daemon:
    pid: int
    unit: str = ""
    arguments: tuple[str, ...] = ()
    in_container: bool = False


@frozen
class Owner:
    """A unit that runs nvidia-persistenced, described as its vendor shipped it."""

    unit: str
    file: str
    how: str  # direct, script, or process when only the live daemon shows it
    command: str = ""
    enabled: bool = False
    masked: bool = False
    stays_active: bool = True
    always_restarts: bool = False
    other_commands: tuple[str, ...] = ()
    role: str = ""  # what our drop-in made of it: owner, pass-through or nothing
    came_up_empty: bool = False  # it had its turn in this boot, did not fail, and left no daemon


@frozen
class Persistenced:
    daemons: tuple[Daemon, ...] = ()
    owners: tuple[Owner, ...] = ()
    stock_unit: str = STOCK_UNIT  # another name when the stock name is that unit's alias
    stock_unit_file: str = ""
    stock_masked: bool = False
    # Unit -> role, for every unit that has our drop-in, also one whose own file is gone.
    roles: dict[str, str] = field(default_factory=dict)
    # Units of the boot that may start a daemon and are left as they are: the stock unit lets them go first.
    yields_to: tuple[str, ...] = ()
    socket: bool = False
    locked_by: int | None = None

    @property
    def host_daemons(self) -> tuple[Daemon, ...]:
        return tuple(daemon for daemon in self.daemons if not daemon.in_container)

    @property
    def holding_units(self) -> set[str]:
        """The units that those daemons run in."""
        return {daemon.unit for daemon in self.host_daemons}

    @property
    def all_units(self) -> set[str]:
        """Every unit that may run the daemon, or stands in for one that does."""
        return {STANDBY_SERVICE, *self.roles, *(each.unit for each in self.owners)}

    @property
    def settled_owner(self) -> str:
        return next((unit for unit, role in self.roles.items() if role == OWNER), "")

    @property
    def pass_throughs(self) -> list[str]:
        return [unit for unit, role in self.roles.items() if role == PASS_THROUGH]

    @property
    def reachable(self) -> Daemon | None:
        """The daemon behind the socket."""
        return next((each for each in self.host_daemons if self.socket and each.pid == self.locked_by), None)
