"""What a restart of a running engine would interrupt."""

from __future__ import annotations

import re
import time

from .....base.host import Host
from .....base.layout import DOCKER_SERVICE
from .....system.processes.probe import processes
from .....system.systemd.probe import systemd
from .....system.systemd.probe.unit_files import Units
from ...catalog import CONTAINERD, DOCKER, KINDS
from ...state import Docker, Engine
from .engines import docker, docker_info, one

TCP_ESTABLISHED, UNIX_CONNECTED = "01", "03"
# The kubelet and Docker stay connected to containerd and CRI-O, so there a connection says nothing of work.
CLIENTS = ("ctr", "nerdctl", "crictl", "buildctl")
# They only pass work on to the engine, and take it up again by themselves.
RELAYS = ("kubelet.service", "cri-docker.service", DOCKER_SERVICE)
# For the connection of our own `docker info` to close.
SETTLE_SECONDS = 0.5


def _daemons(host: Host, engine: Engine, main_pid: str) -> set[str]:
    """The /proc directories of the engine's daemons, which its unit may have started from a script."""
    named = processes.named(host, KINDS[engine.name].program)
    found = {each for each in named if processes.holder(host, int(each.rpartition("/")[2])).unit == engine.unit}
    return found if main_pid in ("", "0") else {*found, f"/proc/{main_pid}"}


def _connections(host: Host, daemon: str, with_clients: bool) -> set[str]:
    """The inodes of its open TCP connections, and of those that it has accepted on a Unix socket."""
    links = (re.fullmatch(r"socket:\[(\d+)\]", host.readlink(each)) for each in host.paths(f"{daemon}/fd"))
    own = {each[1] for each in links if each}
    tcp = map(str.split, (host.read(f"{daemon}/net/tcp") + host.read(f"{daemon}/net/tcp6")).splitlines())
    found = {row[9] for row in tcp if len(row) > 9 and row[3] == TCP_ESTABLISHED}
    if with_clients:
        # Only the accepting end has a path.
        unix = map(str.split, host.read(f"{daemon}/net/unix").splitlines())
        found |= {row[6] for row in unix if len(row) > 7 and row[5] == UNIX_CONNECTED and row[7].startswith("/")}
    return own & found


def _transfers(host: Host, engine: Engine, main_pid: str) -> list[str]:
    """Builds, pulls and pushes. Docker has no list of them, but each ends with its client's connection."""
    daemons = _daemons(host, engine, main_pid)
    if any(host.exists(each) and not host.names(f"{each}/fd") for each in daemons):
        return ["work that could not be looked at"]

    def connections() -> set[str]:
        return {inode for each in daemons for inode in _connections(host, each, engine.name == DOCKER)}

    found = connections()
    if found:
        time.sleep(SETTLE_SECONDS)
        found = connections()
    return [f"open connections ({len(found)}), as of a build, pull or push"] if found else []


def _dependents(host: Host, shown: dict[str, str]) -> list[str]:
    """The running services that systemd restarts with the engine."""
    tied = " ".join(shown.get(each, "") for each in ("RequiredBy", "BoundBy", "ConsistsOf")).split()
    services = sorted({each for each in tied if each.endswith(".service") and each not in RELAYS})
    states = {each["Id"]: each.get("ActiveState") for each in systemd.show(host, services, "ActiveState")}
    return [f"{unit}, which restarts with it" for unit, state in states.items() if state in ("active", "activating")]


def _of_docker(host: Host, dockerd: Docker) -> list[str]:
    if not dockerd.answers:
        return ["whatever it runs, since it does not answer"]
    found = [f"running containers ({dockerd.running_containers})"] if dockerd.running_containers else []
    swarm = docker_info(host).get("Swarm") or {}
    # A manager that is away may cost the swarm its quorum, and a locked one stays away until it gets its key.
    return [*found, "its part as a swarm's manager"] if swarm.get("ControlAvailable") else found


def _work(host: Host, engine: Engine, dockerd: Docker) -> list[str]:
    if not engine.running:
        return []
    shown = next(iter(systemd.show(host, [engine.unit], "MainPID", "RequiredBy", "BoundBy", "ConsistsOf")), {})
    if engine.name == DOCKER:
        found = _of_docker(host, dockerd)
    else:
        found = ["running containers"] if engine.busy else []
        found += [f"a running {each}" for each in CLIENTS if any(processes.named(host, each))]
    if engine.name == CONTAINERD:
        units = Units(host)
        dockerd = docker(host, units)
        found += [f"in Docker: {each}" for each in _work(host, one(host, units, DOCKER, dockerd), dockerd)]
    return [*found, *_dependents(host, shown), *_transfers(host, engine, shown.get("MainPID", ""))]


def probe(host: Host, engine: Engine, dockerd: Docker) -> list[str]:
    """The engine's work, each in a few words. An empty list means idle, so a silent systemd raises NodeError."""
    with systemd.require_answers(host):
        return _work(host, engine, dockerd)
