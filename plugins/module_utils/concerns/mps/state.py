"""MPS on a node: its programs, its daemons, and what ours was given."""

from __future__ import annotations

from ...base.frozen import field, frozen
from ...system.gpus.catalog.daemons import MPS_UNIT
from ...system.gpus.state import Holder
from . import catalog


@frozen
class Limits:
    active_thread_percentage: float = 100.0
    pinned_memory_mib: dict[str, int] = field(default_factory=dict)  # by UUID, for the GPUs that have one


@frozen
class Session:
    """What our daemon was given. Each thing is recorded before it is done, so that it can always be undone."""

    pipe_directory: str = catalog.USUAL_PIPE_DIRECTORY
    gpus: tuple[str, ...] = ()  # UUIDs, in the order of the daemon's ordinals
    former_modes: dict[str, str] = field(default_factory=dict)
    # The daemon tells a limit only in whole GiB, rounded down.
    exact_mib: dict[str, int] = field(default_factory=dict)


@frozen
class Server:
    pid: int
    status: str = ""  # empty with a daemon that is too old to tell
    clients: tuple[Holder, ...] = ()


@frozen
class Mps:
    control: str = ""
    server: str = ""
    daemons: tuple[Holder, ...] = ()
    other_units: tuple[str, ...] = ()  # those of the boot that start a daemon
    session: Session | None = None
    limits: Limits | None = None  # None unless our daemon answers
    complaint: str = ""
    servers: tuple[Server, ...] = ()
    closed: tuple[str, ...] = ()  # what clients need, and other users may not use

    @property
    def runs(self) -> bool:
        return any(each.unit == MPS_UNIT for each in self.daemons)

    @property
    def others(self) -> list[str]:
        foreign = (each for each in self.daemons if each.unit != MPS_UNIT)
        running = [f"process {each.pid} of {each.unit}" if each.unit else f"process {each.pid}" for each in foreign]
        return running + [f"{unit}, which starts at boot" for unit in self.other_units]
