"""systemd's units and jobs, and the changes that wait for a restart."""

from __future__ import annotations

from ...base.frozen import field, frozen


@frozen
class Systemd:
    installed: bool = False
    running: bool = False
    # Unit -> the units that start before it, as the machine has them without our files.
    ordering: dict[str, tuple[str, ...]] = field(default_factory=dict)
    # The active state of each loaded service, target and timer that is not inactive.
    active: dict[str, str] = field(default_factory=dict)
    # Unit -> `waiting` or `running`, for each job in systemd's queue, as during a boot.
    jobs: dict[str, str] = field(default_factory=dict)
    module_loaders: tuple[str, ...] = ()
    own_units: tuple[str, ...] = ()
    consumers: tuple[str, ...] = ()
    metrics_file: str = ""  # what our timer writes, where there is one
    reload_due: bool = False
    reload_would_break: tuple[str, ...] = ()


@frozen
class Pending:
    """Changes that are on disk and not yet in effect."""

    initramfs: bool = False
    module_options: bool = False
    docker_restart: bool = False
    mig_mode: bool = False  # a GPU could not be reset
    mig_drain: str = ""  # the scheduler in which a change of MIG layout has drained the node, until it is returned
    accept_drain: str = ""  # why an acceptance test has drained it with the user's tasks, until it is returned


@frozen
class UnitLog:
    line: str = ""  # the one that says why, masked
    unread: str = ""  # why the journal could not be read
    file: str = ""  # the program's own log, where the line is from there
