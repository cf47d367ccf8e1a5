"""gres.conf, the CPUs as Slurm counts them, what slurm.conf says about those, and the slurmd that has read it."""

from __future__ import annotations

import os
import posixpath
import re
import time
from dataclasses import replace

from ...base.errors import NodeError
from ...base.host import Host
from ...base.text import fields, is_before, number, shared_type
from ...node_state import State
from ...system.gpus.probe import pci
from ...system.processes.probe import processes
from ...system.slurm.probe import CONFIGLESS, GRES_CONFIGS, MAX_SIZE, SLURM_DIRECTORIES, joined_lines
from ...system.stored_config.catalog import GRES
from ...system.systemd.probe import systemd
from . import catalog
from .state import CpuGroup, Gres, GresFile, Slurmd, Topology

SYSTEM = "/sys/devices/system"
MAX_CPU = 65535
MAX_INCLUDED = 64
VERSION_TIMEOUT = 10
SAME_MOMENT = 0.1  # seconds; the kernel stamps files and processes by coarse clocks
START_TIME = 19  # among the fields of /proc/PID/stat that follow the name


def cpu_list(text: str) -> tuple[int, ...]:
    """The CPUs in a list of the kernel's, such as 0-3,8."""
    spans = re.findall(r"([0-9]{1,5})(?:-([0-9]{1,5}))?", text)
    cpus = {cpu for first, last in spans for cpu in range(int(first), min(int(last or first), MAX_CPU) + 1)}
    return tuple(sorted(cpus))


def _groups(host: Host) -> tuple[tuple[CpuGroup, ...], tuple[CpuGroup, ...]]:
    """The sockets and the NUMA nodes in Slurm's order, which is hwloc's: by first CPU, not by the firmware's ids."""
    core_of: dict[int, str] = {}
    packages: dict[str, list[int]] = {}
    for cpu in cpu_list(host.read(f"{SYSTEM}/cpu/online")):
        folder = f"{SYSTEM}/cpu/cpu{cpu}/topology"
        core_of[cpu] = host.read(f"{folder}/thread_siblings_list") or str(cpu)
        packages.setdefault(host.read(f"{folder}/physical_package_id"), []).append(cpu)

    def group(cpus: tuple[int, ...]) -> CpuGroup:
        return CpuGroup(cpus, len({core_of[cpu] for cpu in cpus}))

    socket_of = {cpu: cpus[0] for cpus in packages.values() for cpu in cpus}
    listed = (cpu_list(host.read(f"{path}/cpulist")) for path in host.paths(f"{SYSTEM}/node", "node[0-9]*"))
    nodes = filter(None, (tuple(cpu for cpu in cpus if cpu in core_of) for cpus in listed))
    in_order = sorted(nodes, key=lambda cpus: (socket_of[cpus[0]], cpus[0]))
    return tuple(group(tuple(cpus)) for cpus in packages.values()), tuple(map(group, in_order))


def _with_included(host: Host, path: str) -> dict[str, list[str]]:
    """One of Slurm's files and those that it includes, each with its lines in lower case and without comments."""
    pending = [path]
    found: dict[str, list[str]] = {path: []}
    while pending:
        file = pending.pop()
        for __, line in joined_lines(host.read(file, MAX_SIZE)):
            included = re.match(r"(?i)\s*include\s+(\S+)", line)
            other = posixpath.join(posixpath.dirname(path), included[1]) if included else path
            if other not in found and len(found) <= MAX_INCLUDED:
                found[other] = []
                pending.append(other)
            found[file].append(line.strip().lower())
    return found


def is_included(host: Host, path: str) -> bool:
    """Whether a gres.conf includes the file."""
    named = (each for config in GRES_CONFIGS for each in list(_with_included(host, config))[1:])
    return host.resolve(path) in map(host.resolve, named)


def _slurm_conf(host: Host, gres_conf: str) -> str:
    beside = (f"{each}/slurm.conf" for each in (posixpath.dirname(gres_conf), *SLURM_DIRECTORIES))
    return next(filter(host.exists, beside), "")


def topology(host: Host, state: State, gres_conf: str) -> Topology:
    config = _slurm_conf(host, gres_conf)
    lines = [line for each in _with_included(host, config).values() for line in each] if config else []
    nodes = " ".join(line for line in lines if line.startswith("nodename"))
    declared = {int(each) for each in re.findall(r'\bcorespersocket\s*=\s*"?([0-9]{1,5})', nodes)}
    return Topology(
        *_groups(host),
        near={gpu.address: cpu_list(host.read(f"{pci.DEVICES}/{gpu.address}/local_cpulist")) for gpu in state.gpus},
        parameters=" ".join(line for line in lines if line.startswith("slurmdparameters")),
        declared_cores=tuple(sorted(declared)) if nodes else None,
    )


def gres_file(host: Host, given: str) -> GresFile:
    """The file at the given path, or else the gres.conf beside slurm.conf."""
    configured = (f"{each}/gres.conf" for each in SLURM_DIRECTORIES if host.exists(f"{each}/slurm.conf"))
    path = given or next(configured, GRES_CONFIGS[0])
    if host.exists(path) and host.read_bytes(path, 1) is None and path not in host.unread:
        raise NodeError(f"{path} is in the way: it is not a file. Move it aside, or name another path.")
    text = host.read(path, MAX_SIZE)
    return GresFile(path, catalog.ownership(text), text, shared_type(host.read("/proc/mounts"), host.resolve(path)))


def version(host: Host) -> str:
    """slurmd's release, such as 24.11. Empty if there is none to ask: it may be installed later."""
    result = host.run(["slurmd", "-V"], VERSION_TIMEOUT)
    found = re.search(r"^slurm\S* ([0-9]{1,4}\.[0-9]{1,4})", result.out, re.MULTILINE) if result.ok else None
    return found[1] if found else ""


def probe(host: Host, state: State) -> Gres | None:
    """The gres.conf of slurm_gres and the CPUs, where that role is in use."""
    config = state.stored_config(GRES)
    if not config or not host.live:
        return None
    file = gres_file(host, config["path"])
    # The check reads only a file that we wrote. Another's could take a password into a bundle.
    kept = file if file.ownership == catalog.OURS else replace(file, text="")
    return Gres(kept, topology(host, state, file.path))


def _started(host: Host, pid: int) -> float:
    """When the process started, by the clock that stamps files. 0 if it has ended."""
    status = host.read(f"/proc/{pid}/stat").rpartition(")")[2].split()
    booted = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
    return booted + int(status[START_TIME]) / os.sysconf("SC_CLK_TCK") if status[START_TIME:] else 0


def _outside_the_unit(host: Host) -> int:
    """The oldest slurmd of root's that is in no container, or 0."""
    found = []
    for directory in processes.named(host, "slurmd"):
        status = fields(host.read(f"{directory}/status"))
        if status.get("Uid", "").split()[:1] == ["0"] and not status.get("NSpid", "").split()[1:]:
            found.append(int(posixpath.basename(directory)))
    return min(found, key=lambda pid: _started(host, pid), default=0)


def _written(host: Host, path: str) -> float:
    """When the file got its content. One that was moved here keeps its mtime, and its directory shows the move."""
    file = host.stat(path)
    if not file:
        return 0
    moved = abs(host.mtime(posixpath.dirname(host.resolve(path))) - file.st_ctime) < SAME_MOMENT
    return file.st_ctime if moved else file.st_mtime


def _files_of_slurmd(host: Host) -> list[str]:
    main = next(filter(host.exists, (CONFIGLESS, *GRES_CONFIGS)), "")
    files = _with_included(host, main) if main else {}
    # A configless slurmd writes these itself, just before it reads them.
    return [each for each in files if posixpath.dirname(each) != posixpath.dirname(CONFIGLESS)]


def _may_have_reread(host: Host, pid: int) -> bool:
    """Whether a reconfiguration may have left it the same process: see `_try_to_reconfig` in Slurm's slurmd.c."""
    arguments = host.read(f"/proc/{pid}/cmdline").split("\0")[1:]
    if "--systemd" in arguments:  # the option is as old as the fork
        return False
    release = version(host)
    if release and is_before(release, catalog.FIRST_TO_EXEC):
        return True
    # In the foreground it runs itself again without a fork, and marks only its environment.
    in_foreground = any(re.fullmatch("-[bcsv]*D[a-zA-Z]*", each) for each in arguments)
    return in_foreground and (not release or "SLURMD_RECONF=1" in host.read(f"/proc/{pid}/environ").split("\0"))


def slurmd(host: Host, state: State) -> Slurmd:
    files, config = _files_of_slurmd(host), state.stored_config(GRES)
    if not files and not host.exists(catalog.RESTART_DUE):
        return Slurmd()
    unit = next(iter(systemd.show(host, [catalog.UNIT], "MainPID", "InvocationID")), {})
    of_unit = number(unit.get("MainPID", ""))
    pid = of_unit or _outside_the_unit(host)
    if not pid or not (started := _started(host, pid)):
        return Slurmd()
    written = {path: _written(host, path) for path in files}
    flagged = host.read(catalog.RESTART_DUE) == unit.get("InvocationID")
    if of_unit and (config or flagged):
        # The role raises its flag whenever it changes the content, so any other write of its file changed nothing.
        own = gres_file(host, config.get("path", ""))
        if flagged:
            written[own.path] = max(host.mtime(catalog.RESTART_DUE), written.get(own.path, 0))
        elif own.ownership == catalog.OURS:
            written.pop(own.path, None)
    # A time in the future is from another clock, and tells nothing.
    newer = tuple(path for path, at in written.items() if started + SAME_MOMENT < at < time.time() + SAME_MOMENT)
    return Slurmd(pid, newer, bool(newer) and _may_have_reread(host, pid))
