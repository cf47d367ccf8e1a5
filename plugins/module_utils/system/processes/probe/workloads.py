"""The containers, schedulers and Slurm jobs on a machine. They are read from /proc, so no daemon has to answer."""

from __future__ import annotations

import posixpath
import re

from ....base.frozen import frozen
from ....base.host import Host
from ....base.text import fields
from ....concerns.seal.state import Workloads
from ...systemd.probe.commands import option_values
from . import processes

# The name of a process -> the scheduler that it belongs to.
SCHEDULERS = {
    **dict.fromkeys(("slurmd", "slurmstepd", "slurmctld"), "Slurm"),
    **dict.fromkeys(("pbs_mom", "pbs_server", "pbs_server.bin"), "PBS"),
    **dict.fromkeys(("sbatchd", "mbatchd", "lim"), "LSF"),
    **dict.fromkeys(("sge_execd", "sge_qmaster"), "Grid Engine"),
    **dict.fromkeys(("condor_startd", "condor_schedd"), "HTCondor"),
    **dict.fromkeys(("k3s", "k3s-server", "k3s-agent", "rke2", "k0s", "kubelite"), "Kubernetes"),
    "nomad": "Nomad",
    "raylet": "Ray",
}
KUBELET = "kubelet"

# How the command line of the process that stays with a container begins, less its directory.
MONITORS = (
    r"containerd-shim|conmon|systemd-nspawn|lxc-start|\[lxc monitor\]"
    r"|(?:Apptainer|Singularity) (?:runtime parent|instance)"
)

# On Amazon's ECS images this agent runs in a container from the first boot, also with no cluster to join.
ECS_AGENT = "/agent"
ECS_AGENT_VARIABLE = "ECS_DATADIR="
ECS_CONFIG = "/etc/ecs/ecs.config"

# The title of a step's daemon, as in `slurmstepd: [42.batch]`. The one that only holds slurmd's cgroup has no job.
STEP_TITLE = re.compile(r"slurmstepd: \[(\w+)[.+]")


@frozen
class Process:
    pid: int
    parent: int
    name: str
    argv: tuple[str, ...]
    cgroup: str


def _running(host: Host) -> dict[int, Process]:
    found = {}
    for pid in sorted(int(name) for name in host.names("/proc", "[0-9]*")):
        command, name, status, cgroup = (
            host.read(f"/proc/{pid}/{file}") for file in ("cmdline", "comm", "status", "cgroup")
        )
        if command:  # kernel threads and zombies have none
            parent, argv = int(fields(status).get("PPid", "0")), tuple(command.rstrip("\0").split("\0"))
            found[pid] = Process(pid, parent, name.strip(), argv, processes.systemd_cgroup(cgroup))
    return found


def _is_monitor(process: Process) -> bool:
    title = process.argv[0]
    return any(re.match(MONITORS, each) for each in (title, posixpath.basename(title)))


def _containers(running: dict[int, Process]) -> list[list[Process]]:
    """The processes of each container: a monitor with its descendants, or else those in a container's cgroup."""
    # The builder may be a container itself, and then all its cgroups start with that container's.
    own = running[1].cgroup.partition("/init.scope")[0].rstrip("/") if 1 in running else ""
    monitors = {pid: pid for pid, process in running.items() if _is_monitor(process)}
    children: dict[int, list[int]] = {}
    for process in running.values():
        children.setdefault(process.parent, []).append(process.pid)
    pending = list(monitors)
    while pending:
        parent = pending.pop()
        for child in (each for each in children.get(parent, ()) if each not in monitors):
            monitors[child] = monitors[parent]
            pending.append(child)

    found: dict[int | str, list[Process]] = {}
    for pid, process in running.items():
        cgroup = process.cgroup[len(own) :] if process.cgroup.startswith(own) else process.cgroup
        if pid in monitors:
            found.setdefault(monitors[pid], []).append(process)
        elif processes.CONTAINER_SCOPE.search(cgroup) or processes.CONTAINER_CGROUP.search(cgroup):
            found.setdefault(cgroup, []).append(process)
    return list(found.values())


def _is_ecs_agent(host: Host, process: Process) -> bool:
    if process.argv[0] != ECS_AGENT:
        return False
    variables = host.read(f"/proc/{process.pid}/environ").split("\0")
    return any(each.startswith(ECS_AGENT_VARIABLE) for each in variables)


def _scheduler(host: Host, process: Process) -> str:
    """The scheduler that may give work to this process. A kubelet or an ECS agent with no cluster has none."""
    if process.name == KUBELET:
        joined = any(map(host.exists, option_values(process.argv, "--kubeconfig")))
        return "Kubernetes" if joined else ""
    if _is_ecs_agent(host, process):
        return "ECS" if fields(host.read(ECS_CONFIG), "=").get("ECS_CLUSTER") else ""
    return SCHEDULERS.get(process.name, "")


def probe(host: Host) -> Workloads:
    running = _running(host)
    # A container is named by its first process other than the monitor.
    containers = [
        min(members, key=_is_monitor)
        for members in _containers(running)
        if not any(_is_ecs_agent(host, each) for each in members)
    ]
    daemons: dict[str, int] = {}
    for pid, process in running.items():
        if scheduler := _scheduler(host, process):
            daemons.setdefault(scheduler, pid)
    return Workloads(
        containers=tuple(processes.holder(host, each.pid) for each in containers),
        schedulers=tuple((name, processes.holder(host, pid)) for name, pid in daemons.items()),
    )


def slurm_jobs(host: Host) -> list[str]:
    """The jobs' ids. A job may have been given GPUs that it has not opened yet."""
    titles = (host.read(f"{directory}/cmdline") for directory in processes.named(host, "slurmstepd"))
    return sorted({found[1] for found in map(STEP_TITLE.match, titles) if found})
