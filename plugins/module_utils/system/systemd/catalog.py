"""What the errors of the GPUs' units mean. The first row that matches wins, so the specific ones lead."""

import re
import shlex
from typing import NamedTuple

from ..gpus.catalog.fabric import IMEX, MANAGER, SERVICES

FABRIC_MANAGER = SERVICES[MANAGER].unit
# These programs write most of their errors to a file, and not to the journal.
LOG_FILES = {FABRIC_MANAGER: "/var/log/fabricmanager.log", SERVICES[IMEX].unit: "/var/log/nvidia-imex.log"}
# Not nvidia-powerd and the like, which fail on every machine that they are not made for.
VENDORS_UNITS = re.compile(r"(?:nvidia-(?:dcgm|gridd|mig-manager|(?:cuda-)?mps)|dcgm)[\w-]*\.service")


class KnownError(NamedTuple):
    pattern: str
    advice: str  # the cause and the fix, which may name {unit}, {then} and the pattern's groups


KNOWN_ERRORS = (
    # nvidia-persistenced 560.35.03: nvidia-numa.c and nvidia-persistenced.c.
    KnownError(
        r"NUMA: Failed to (?:open /sys/\S+: Permission denied|enable NUMA memory Auto-Online)",
        "nvidia-persistenced must run as root here, to bring the GPU's memory online. Run the role "
        "gpunode.core.nvidia_persistenced, which has the stock unit do so (for a vendor's unit, with "
        "nvidia_persistenced_on_conflict: replace). Or take --user and User= out with "
        "`systemctl edit --full {unit}`, {then}",
    ),
    KnownError(
        r"Failed to (?:open|load symbol \w+ from) libnvidia-cfg\.so",
        "nvidia-persistenced lacks the driver's libnvidia-cfg.so.1. Install the package that has it, in the driver's "
        "version (libnvidia-cfg1 on Debian, libnvidia-cfg1-BRANCH on Ubuntu), {then}",
    ),
    KnownError(
        r"Failed to query NVIDIA devices\. Please ensure",
        "The daemon's user could not open /dev/nvidia* when it started. See that the nodes exist (`nvidia-smi -L` as "
        "root makes them) and that this user may read and write them, {then}",
    ),
    KnownError(
        r"Failed to lock PID file",
        "Another nvidia-persistenced was running. Run the role gpunode.core.nvidia_persistenced, which leaves one "
        "unit to start it.",
    ),
    KnownError(
        r"Failed to open PID file: Permission denied",
        "A daemon of another user has left its pid file. If no nvidia-persistenced runs, remove "
        "/run/nvidia-persistenced/nvidia-persistenced.pid, {then}",
    ),
    # Fabric Manager and IMEX are not open source. These follow their users' reports.
    KnownError(
        r"n[o']t match with driver version (?P<driver>\d+(?:\.\d+)+)",
        "Fabric Manager is made for another driver. Install it at exactly {driver}, hold it with the driver, {then}",
    ),
    KnownError(
        r"NV_WARN_NOTHING_TO_DO",
        "The driver has given Fabric Manager no NVSwitch. A virtual machine needs the switches passed through with "
        "its GPUs, and B200 and later need NVLSM and the unit that starts it. Mend that, drain the node and reboot it.",
    ),
    KnownError(
        r"config file item: (?P<item>\w+) has an invalid value",
        "Correct {item} in the configuration file that `systemctl cat {unit}` names, or put back the file that came "
        "with this version, {then}",
    ),
    KnownError(
        r"No matching network interface found for any IP addresses in the node configuration file",
        "IMEX's list of nodes has no address of this node. Add it, on every node of the domain and in the same "
        "order, {then}",
    ),
    # DCGM: hostengine/src/HostEngine.cpp. The server fails to start when it cannot listen.
    KnownError(
        r"Host engine already running with pid|Failed to start DCGM Server",
        "Another nv-hostengine runs, or something else has its port: `ss -ltnp 'sport = :5555'` names it. Stop that, "
        "which ends its clients' monitoring, {then}",
    ),
    KnownError(
        r"the (?P<library>libdcgm\.so[.0-9]*) library was not found",
        "The exporter looks for {library} in the loader's cache. Install DCGM if it is missing, run `ldconfig`, {then}",
    ),
    KnownError(
        r"listen tcp \S*:(?P<port>\d+): bind: address already in use",
        "Another program has the port: `ss -ltnp 'sport = :{port}'` names it. Move one of the two, {then}",
    ),
    KnownError(
        r"error while loading shared libraries: (?P<library>[\w.+-]+)",
        "The program lacks {library}. Install the package that has it, or run `ldconfig` if it is there, {then}",
    ),
    KnownError(
        r"(?i)no space left on device", "A file system is full: `df -h` and `df -i` show which. Free it, {then}"
    ),
    KnownError(
        r"killed by the OOM killer",
        "The unit ran out of memory. Free memory, or raise the unit's MemoryMax= if it has one, {then}",
    ),
)


def advice_on(unit: str, line: str, then: str = "") -> str:
    """The cause and the fix of a unit's error, or nothing for an unknown one. `then` takes the place of a restart."""
    then = then or f"then run `systemctl restart {shlex.quote(unit)}`."
    for known in KNOWN_ERRORS:
        if found := re.search(known.pattern, line):
            return known.advice.format(unit=shlex.quote(unit), then=then, **found.groupdict())
    return ""
