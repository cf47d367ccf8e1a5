"""The limits that reach a job: locked memory and shared memory. Sizes are in KiB."""

from __future__ import annotations

from ...base.frozen import field, frozen
from ...base.setting import Setting
from .catalog import KERNEL_DEFAULT


@frozen
class Limit:
    kib: int = KERNEL_DEFAULT
    source: str = "the kernel's default"


@frozen
class Process:
    pid: int
    name: str
    unit: str
    soft: int
    hard: int


@frozen
class UnitLimit:
    """The soft limit on locked memory with which a unit would start."""

    installed: bool = False
    theirs: Limit = field(default_factory=Limit)  # without our drop-in
    own: int | None = None
    overridden: bool = False  # `theirs` is from a drop-in that comes after ours


@frozen
class RemoveIpc:
    theirs: bool = False  # without our drop-in
    own: bool = False  # our drop-in is there
    configured: bool = False
    source: str = ""  # the file that decides, if any
    running: bool | None = None


@frozen
class Limits:
    pam_lines: tuple[Setting, ...] = ()  # for memlock and stack, in the order read. A key is `DOMAIN TYPE ITEM`
    without_pam: dict[str, str] = field(default_factory=dict)  # a unit of logins -> why pam_limits is left out
    units: dict[str, UnitLimit] = field(default_factory=dict)
    remove_ipc: RemoveIpc = field(default_factory=RemoveIpc)
    propagation: Setting | None = None  # the line of slurm.conf by which a job gets its submitter's limit
    ceiling: int | None = None  # the hard limit of a node that is a container, and may not raise it
    # These are read only on a running node that has an adapter or our files.
    daemons: tuple[Process, ...] = ()
    from_init: Limit | None = None  # process 1's, where pam_limits starts from that

    def unit(self, name: str) -> UnitLimit:
        return self.units.get(name, UnitLimit())


@frozen
class JobLimits:
    """What only the doctor reads. Processes that may lock any amount, with CAP_IPC_LOCK, are left out."""

    asked: str = ""  # rdma_memlock
    sessions: tuple[Process, ...] = ()  # login shells, and what keeps shells beyond a login
    slurm_tasks: tuple[Process, ...] = ()
    rdma_users: tuple[Process, ...] = ()  # they have an adapter open
    shm: dict[str, int] = field(default_factory=dict)  # the size of /dev/shm, by who sees it
    nccl: str = ""  # the version of the node's own library
