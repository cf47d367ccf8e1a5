"""Running processes, the containers that have a GPU, and the host's own library path."""

from __future__ import annotations

import os
import posixpath
import re
import threading
import time
from dataclasses import replace
from functools import partial
from typing import Callable, Sequence, TypeVar

from ....base import stored
from ....base.errors import NodeError
from ....base.host import Host
from ....base.roots import Directory, Root
from ....base.text import fields
from ....node_state import State
from ....system.gpus.catalog import cuda
from ...toolkit.catalog import CONFIG as TOOLKIT_CONFIG
from ..state import AS_IS, BROKEN, CALLER, LOGINS, MAPPED, Cuda, Library, Subject, Target
from . import subjects
from .loader import Loader, version_in

# Reading a process's memory map blocks for as long as a sick GPU holds its lock.
ONE_TIMEOUT, ALL_TIMEOUT = 5.0, 15.0
MAX_PROCESSES = 16
DELETED = " (deleted)"
COMPAT_MODE = re.compile(r"""^[ \t]*cuda-compat-mode[ \t]*=[ \t]*["'](\w+)""", re.MULTILINE)
T = TypeVar("T")


def in_time(work: Callable[[], T], timeout: float) -> T:
    results: list[T] = []
    errors: list[Exception] = []

    def attempt() -> None:
        try:
            results.append(work())
        except Exception as error:
            errors.append(error)

    thread = threading.Thread(target=attempt, daemon=True)
    thread.start()
    thread.join(timeout)
    if not results:
        raise errors[0] if errors else NodeError(f"Its files did not answer within {timeout:g} s.")
    return results[0]


def target_of(host: Host, state: State) -> Target:
    driver, mode = state.driver, COMPAT_MODE.search(host.read(TOOLKIT_CONFIG))
    # CDI keeps the library's real place, which on Debian is below the directory that has its link.
    library = host.resolve(f"{driver.library_directory}/{cuda.SONAME}") if driver.library_directory else ""
    return Target(
        driver=driver.loaded_version or driver.library_version,
        gpus=tuple(dict.fromkeys(filter(None, [gpu.name for gpu in state.smi.gpus or state.own_gpus]))),
        machine=os.uname().machine,
        library_directory=posixpath.dirname(library)[len(host.resolve(driver.root).rstrip("/")) :],
        toolkit=state.toolkit.version,
        compat_mode=mode.group(1) if mode else Target.compat_mode,
    )


def _environment(host: Host, pid: object) -> dict[str, str]:
    pairs = (each.partition("=") for each in os.fsdecode(host.read_bytes(f"/proc/{pid}/environ") or b"").split("\0"))
    return {key: value for key, found, value in pairs if found}


def _mapped(host: Host, pid: int) -> tuple[str, str]:
    """The files of libcuda and of the runtime, as the process names them."""
    lines = (line for line in host.read(f"/proc/{pid}/maps").split("\n") if "/libcuda" in line)
    files = [line[line.index("/") :].replace(DELETED, "") for line in lines]
    library = next((each for each in files if posixpath.basename(each).startswith("libcuda.so")), "")
    return library, next(filter(subjects.release_in, files), "")


def _inside(host: Host, pid: int, path: str) -> str:
    """The path as the process sees it. After a chroot, the kernel shows paths from outside it."""
    top = host.readlink(f"/proc/{pid}/root").rstrip("/")
    return path[len(top) :] if path.startswith(top + "/") else path


def _identity(host: Host, path: str) -> tuple[int, int] | None:
    found = host.stat(path)
    return found and (found.st_dev, found.st_ino)


def _with_mapped(subject: Subject, root: Root, file: str) -> Subject:
    (search,) = subject.searches
    seen = Loader(root, cuda.MACHINES[subject.machine]).library(file)
    seen = seen if seen and seen.defect != BROKEN else Library(file, file, version_in(file))
    return replace(subject, searches=(replace(search, candidates=(replace(seen, origin=MAPPED), *search.candidates)),))


def _describe(host: Host, pid: int, root: Root, target: Target, env: dict[str, str], files: Sequence[str]) -> Subject:
    library, runtime = (each and _inside(host, pid, each) for each in files)
    launch = subjects.Launch(env, _inside(host, pid, host.readlink(f"/proc/{pid}/cwd") + "/"))
    container = re.search(r"[0-9a-f]{64}", host.read(f"/proc/{pid}/cgroup"))
    name = f"process {pid} ({host.read(f'/proc/{pid}/comm').strip()})"
    name += f" in container {container.group()[:12]}" if container else ""
    subject = subjects.describe(name, root, launch, target, [AS_IS])
    subject = replace(subject, in_container=_identity(host, f"/proc/{pid}/root") != _identity(host, "/"))
    if runtime:
        subject = replace(subject, runtime=subjects.release_in(runtime), runtime_source=runtime)
    elif not subject.in_container:
        subject = replace(subject, runtime="", runtime_source="")  # a host has many, and none says which will be used
    return _with_mapped(subject, root, library) if library else subject


def process(host: Host, pid: int, target: Target) -> Subject:
    if not host.exists(f"/proc/{pid}"):
        raise NodeError(f"There is no process {pid}.")
    if not host.exists(f"/proc/{pid}/root"):
        raise NodeError(f"Cannot look into process {pid}: it has ended, or it is another user's. Run as root.")
    root = Directory(f"{host.root}/proc/{pid}/root")
    return in_time(lambda: _describe(host, pid, root, target, _environment(host, pid), _mapped(host, pid)), ALL_TIMEOUT)


def _container(host: Host, pids: Sequence[int], target: Target) -> tuple[Subject, ...]:
    """The processes that have loaded libcuda, or else those that would load it differently."""
    root = Directory(f"{host.root}/proc/{pids[0]}/root")
    if not root.resolve("/dev/nvidiactl"):
        return ()
    half = MAX_PROCESSES // 2
    mapped = {pid: _mapped(host, pid) for pid in (*pids[:half], *pids[half:][-half:])}
    different = {}
    for pid in [pid for pid, files in mapped.items() if files[0]] or mapped:
        env = _environment(host, pid)
        key = (mapped[pid], env.get(cuda.LIBRARY_PATH), env.get(cuda.PRELOAD))
        # A program that sets its title writes over the environment that the kernel shows.
        if key not in different and (mapped[pid][0] or "PATH" in env):
            different[key] = _describe(host, pid, root, target, env, mapped[pid])
    # Privileged containers see the devices too. Those that were given a GPU have the driver.
    return tuple(each for key, each in different.items() if key[0][0] or each.searches[0].driver)


def _containers(host: Host, target: Target) -> tuple[tuple[tuple[Subject, ...], ...], tuple[str, ...]]:
    if not host.exists("/proc/1/root"):
        return (), ("Only root can look into containers.",)
    by_root: dict[tuple[int, int] | None, list[int]] = {}
    for pid in sorted(map(int, host.names("/proc", "[0-9]*"))):
        by_root.setdefault(_identity(host, f"/proc/{pid}/root"), []).append(pid)
    found, unread, deadline = [], [], time.monotonic() + ALL_TIMEOUT
    for pids in (pids for identity, pids in by_root.items() if identity not in (None, _identity(host, "/"))):
        if time.monotonic() > deadline:
            unread.append(f"The containers were not all read within {ALL_TIMEOUT:g} s.")
            break
        try:
            found.append(in_time(partial(_container, host, pids, target), ONE_TIMEOUT))
        except (NodeError, OSError) as error:
            if host.exists(f"/proc/{pids[0]}/root"):
                unread.append(f"process {pids[0]}: {error}")
    return tuple(filter(None, found)), tuple(unread)


def _host(host: Host, target: Target) -> tuple[Subject, ...]:
    root = Directory(host.root)
    for_logins = {key.replace("export ", ""): value for key, value in fields(host.read(LOGINS), "=").items()}
    sources = {"the host": {}, LOGINS: for_logins, CALLER: _environment(host, "self")}
    found: dict[tuple[str, ...], Subject] = {}
    for name, env in sources.items():
        kept = {key: env[key] for key in (cuda.LIBRARY_PATH, cuda.PRELOAD) if env.get(key)}
        if tuple(kept.values()) not in found:
            machine = subjects.machine_of(root, "", target.machine)
            search = subjects.search(Loader(root, machine), kept, target, AS_IS)
            found[tuple(kept.values())] = Subject(name, (search,), kept, in_container=False, machine=machine.name)
    return tuple(found.values())


def probe(host: Host, state: State) -> Cuda:
    if not host.live or not state.driver.loaded_version:
        return Cuda()
    target = target_of(host, state)
    containers, unread = _containers(host, target)
    found = Cuda(target, containers=containers, containers_unread=unread)
    try:
        found = replace(found, host=in_time(lambda: _host(host, target), ALL_TIMEOUT))
    except (NodeError, OSError) as error:
        found = replace(found, host_unread=str(error))
    return stored.with_texts(found, stored.as_unicode)
