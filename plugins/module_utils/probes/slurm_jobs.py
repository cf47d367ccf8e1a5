"""The Slurm jobs that run on this node, found without asking the controller."""

from __future__ import annotations

import re

from ..host import Host
from . import processes

# The title of a step's daemon, as in `slurmstepd: [42.batch]`. The one that only holds slurmd's cgroup has no job.
STEP_TITLE = re.compile(r"slurmstepd: \[(\w+)[.+]")


def running(host: Host) -> list[str]:
    """Their ids. A job may have been given GPUs that it has not opened yet."""
    titles = (host.read(f"{directory}/cmdline") for directory in processes.named(host, "slurmstepd"))
    return sorted({found[1] for found in map(STEP_TITLE.match, titles) if found})
