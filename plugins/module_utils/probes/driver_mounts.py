"""The containers that have the host's driver libraries mounted, and so keep them when the host's are replaced."""

from __future__ import annotations

import posixpath
import re

from ..host import Host
from ..state.hardware import Holder
from . import processes
from .driver import VERSION

# The fourth and fifth fields of mountinfo: the file within its file system, and where it is mounted.
LIBRARY_MOUNT = re.compile(
    rf"^\S+ \S+ \S+ \S*/lib(?:cuda|nvidia-ml)\.so\.(?P<version>{VERSION})(?://deleted)? (?P<place>\S+)", re.MULTILINE
)


def _mounts(host: Host, directory: str) -> set[tuple[str, str]]:
    return set(LIBRARY_MOUNT.findall(host.read(f"{directory}/mountinfo")))


def probe(host: Host) -> dict[Holder, str]:
    """The first process of each such container, with the version of its libraries.

    A privileged container sees the GPUs' nodes too, but has no libraries and is not meant.
    """
    own = _mounts(host, "/proc/1")
    seen, found = {host.readlink("/proc/1/ns/mnt")}, {}
    for pid in sorted(int(posixpath.basename(each)) for each in host.paths("/proc", "[0-9]*")):
        namespace = host.readlink(f"/proc/{pid}/ns/mnt")
        if namespace not in seen:
            seen.add(namespace)
            versions = [version for version, _place in _mounts(host, f"/proc/{pid}") - own]
            if versions:
                found[processes.holder(host, pid)] = min(versions)
    return found
