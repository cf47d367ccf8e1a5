"""CUDA releases by driver branch, the places of libcuda, and which GPUs take a forward-compatibility library."""

from __future__ import annotations

import re

from ....base.frozen import frozen
from ....base.text import numbers

SONAME = "libcuda.so.1"
COMPAT_DIRECTORY = "/usr/local/cuda/compat"
LIBRARY_PATH, PRELOAD = "LD_LIBRARY_PATH", "LD_PRELOAD"
CAPABILITIES, DISABLE_REQUIRE = "NVIDIA_DRIVER_CAPABILITIES", "NVIDIA_DISABLE_REQUIRE"
VLLM_SWITCH = "VLLM_ENABLE_CUDA_COMPATIBILITY"
# The toolkit whose rules apply when none is named or installed.
LATEST_TOOLKIT = "1.20.0"

# The branch that each release came with, from x.0 on.
BRANCHES = {
    10: (410, 418, 440),
    11: (450, 455, 460, 465, 470, 495, 510, 515, 520),
    12: (525, 530, 535, 545, 550, 555, 560, 565, 570, 575),
    13: (580, 590, 595, 610, 615, 620),
}
FIRST_BRANCH = {f"{major}.{minor}": first for major, each in BRANCHES.items() for minor, first in enumerate(each)}
# The notes of compat libraries list every NVML brand but GeForce and Titan.
CONSUMER_GPU = re.compile(r"geforce|titan|\bgtx|(\b|rtx)[2-5]0[5-9]0(?![0-9])", re.IGNORECASE)


@frozen
class Machine:
    name: str
    docker_name: str
    elf: int
    cache_flags: int
    loader: str


MACHINES = {
    each.name: each
    for each in (
        Machine("x86_64", "amd64", 62, 0x0303, "/lib64/ld-linux-x86-64.so.2"),
        Machine("aarch64", "arm64", 183, 0x0A03, "/lib/ld-linux-aarch64.so.1"),
    )
}


def release_of(branch: int) -> str:
    """The newest CUDA that a driver of this branch is known to have."""
    return max((release for release, first in FIRST_BRANCH.items() if first <= branch), key=numbers, default="")


def is_known(branch: int) -> bool:
    return min(FIRST_BRANCH.values()) <= branch <= max(FIRST_BRANCH.values())
