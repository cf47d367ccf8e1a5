"""What goes into Slurm's gres.conf beside the GPUs, and the file as it is."""

from __future__ import annotations

from ...base.frozen import field, frozen
from .catalog import ABSENT

# In place of a Setting's key, for the node's Gres= in slurm.conf: it has so many GPUs that slurmd is to detect, or it
# has more than gres.conf gives.
DETECTED, SHORT = "to detect", "short"


@frozen
class CpuGroup:
    """A socket or a NUMA node: the kernel's numbers of its threads, and how many cores they are."""

    cpus: tuple[int, ...]
    cores: int


@frozen
class Topology:
    # In Slurm's order.
    sockets: tuple[CpuGroup, ...] = ()
    numa_nodes: tuple[CpuGroup, ...] = ()
    near: dict[str, tuple[int, ...]] = field(default_factory=dict)  # a GPU's address -> its CPUs
    # From slurm.conf: SlurmdParameters, and the CoresPerSocket of its node lines. None if it has no such line.
    parameters: str = ""
    declared_cores: tuple[int, ...] | None = None


@frozen
class GresFile:
    path: str
    ownership: str = ABSENT
    text: str = ""
    network_file_system: str = ""


@frozen
class Gres:
    file: GresFile
    topology: Topology


@frozen
class Slurmd:
    """The running slurmd, against the gres.conf that it read as it started."""

    pid: int = 0  # 0 when none runs
    newer_files: tuple[str, ...] = ()  # gres.conf and what it includes, if written since then
    may_have_reread: bool = False  # `scontrol reconfigure` would have left it the same process
