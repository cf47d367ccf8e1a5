"""Running nvidia-persistenced processes, and the processes and containers that hold a GPU."""

from __future__ import annotations

import posixpath
import re
import signal
import stat
from dataclasses import replace
from typing import TYPE_CHECKING, Iterator

from ....base.host import Host
from ....base.layout import DAEMON, DAEMON_PID_FILE, DAEMON_SOCKET
from ....base.text import fields, number
from ....concerns.persistenced.state import Daemon, Persistenced
from ...gpus.state import Holder

if TYPE_CHECKING:  # making the state's classes is a third of a boot step's start
    from ....node_state import State

CONTAINER_SCOPE = re.compile(r"/((?:docker|cri-containerd|crio|libpod|nerdctl)-[0-9a-f]{12,}\.scope)")
CONTAINER_CGROUP = re.compile(r"/(?:kubepods|docker/|lxc[./]|machine\.slice/|ecs/|k8s\.io/)")
GPU_NODE = re.compile(r"/dev/nvidia([0-9]+)\b")
# Also the control, UVM and switch nodes: each keeps the modules loaded.
ANY_NODE = re.compile(r"/dev/nvidia([0-9]*)")
COMM_LENGTH = 15


def _process_directories(host: Host) -> list[str]:
    return host.paths("/proc", "[0-9]*")


def named(host: Host, program: str) -> Iterator[str]:
    """The directories in /proc of the processes with this name, as far as the kernel keeps it."""
    return (each for each in _process_directories(host) if host.read(f"{each}/comm").strip() == program[:COMM_LENGTH])


def systemd_cgroup(text: str) -> str:
    """From /proc/PID/cgroup: the path in systemd's hierarchy, on cgroup v2 or v1."""
    paths: dict[str, str] = dict(re.findall(r"^\d+:(name=systemd|):(.*)$", text, re.MULTILINE))
    return max(paths.values(), key=len, default="")  # a hierarchy that systemd does not use says `/`


def _cgroup(host: Host, directory: str) -> str:
    cgroup = systemd_cgroup(host.read(f"{directory}/cgroup"))
    # The node may be a system container itself, and then all its cgroups start with that container's.
    own = systemd_cgroup(host.read("/proc/1/cgroup")).rpartition("/init.scope")[0]
    return cgroup[len(own) :] if cgroup.startswith(own) else cgroup


def _unit(cgroup: str) -> str:
    return next((part for part in cgroup.split("/") if part.endswith((".service", ".scope"))), "")


def _daemon(host: Host, directory: str) -> Daemon | None:
    # The kernel cuts the name short, so a wrapper called nvidia-persistenced.sh comes here too.
    program, *arguments = host.read(f"{directory}/cmdline").rstrip("\0").split("\0")
    if posixpath.basename(program) != DAEMON:
        return None
    cgroup = _cgroup(host, directory)
    nested = len(fields(host.read(f"{directory}/status")).get("NSpid", "").split()) > 1
    return Daemon(
        pid=int(posixpath.basename(directory)),
        unit=_unit(cgroup),
        arguments=tuple(arguments),
        in_container=nested or bool(CONTAINER_SCOPE.search(cgroup) or CONTAINER_CGROUP.search(cgroup)),
    )


def daemons(host: Host) -> tuple[Daemon, ...]:
    found = (_daemon(host, directory) for directory in named(host, DAEMON))
    return tuple(sorted((each for each in found if each), key=lambda each: each.pid))


def persistenced(host: Host) -> Persistenced:
    """The daemon's processes and runtime files, without the cost of reading every unit."""
    socket = host.stat(DAEMON_SOCKET)
    return Persistenced(
        daemons=daemons(host),
        socket=bool(socket and stat.S_ISSOCK(socket.st_mode)),
        locked_by=number(host.read(DAEMON_PID_FILE)),
    )


def holder(host: Host, pid: int, minors: tuple[int, ...] = ()) -> Holder:
    directory = f"/proc/{pid}"
    return Holder(pid, host.read(f"{directory}/comm").strip(), _unit(_cgroup(host, directory)), minors)


def holders(host: Host, opened: re.Pattern[str] = GPU_NODE) -> tuple[Holder, ...]:
    """The processes that have a GPU open. Each prevents a reset, though nvidia-smi lists only some of them."""
    found = []
    for directory in _process_directories(host):
        nodes = [node for each in host.paths(f"{directory}/fd") if (node := opened.match(host.readlink(each)))]
        minors = tuple(sorted({int(node.group(1)) for node in nodes if node.group(1)}))
        if nodes:
            found.append(holder(host, int(posixpath.basename(directory)), minors))
    return tuple(sorted(found, key=lambda each: each.pid))


def is_dying(host: Host, pid: int) -> bool:
    """Whether it has been killed, and is stuck in the kernel."""
    pending = int(fields(host.read(f"/proc/{pid}/status")).get("ShdPnd", "0"), 16)
    return bool(pending >> (signal.SIGKILL - 1) & 1)


def gpu_container_scopes(host: Host) -> list[str]:
    """The systemd scopes of containers that can see a GPU."""
    scopes = set()
    for directory in _process_directories(host):
        scope = CONTAINER_SCOPE.search(host.read(f"{directory}/cgroup"))
        if scope and host.exists(f"{directory}/root/dev/nvidiactl"):
            scopes.add(scope.group(1))
    return sorted(scopes)


def with_gpu_holders(host: Host, state: State) -> State:
    """The state with the processes that have a device node open, which none can while no driver is loaded."""
    if not host.live or not state.driver.loaded_version:
        return replace(state, gpu_holders=())
    return replace(state, gpu_holders=holders(host, ANY_NODE))


def hides_processes(host: Host) -> bool:
    """Whether /proc is mounted so that this user sees only their own."""
    return host.exists("/proc/self/status") and not host.exists("/proc/1/status")
