"""Every libcuda that a loader would meet, and the host that it must suit."""

from __future__ import annotations

from ...base.frozen import field, frozen

# How a container gets the driver: from the toolkit's prestart hook, from CDI, or it has it already.
LEGACY, CDI, AS_IS = "legacy", "cdi", "none"
# What puts a library in the loader's way.
MAPPED, PRELOADED, PRELOAD_FILE, VLLM, PATH, NGC = "mapped", "preloaded", "preload_file", "vllm", "path", "ngc"
TOOLKIT, CONFIGURED, CACHE, DEFAULT = "toolkit", "configured", "cache", "default"
# What is wrong with it on any host.
STUB, BROKEN, LOOP = "stub", "broken", "loop"
# Where the host's programs get variables from.
LOGINS, CALLER = "/etc/environment", "this command's environment"


@frozen
class Library:
    path: str
    file: str = ""  # with every link followed
    version: str = ""
    defect: str = ""
    cuda: str = ""  # this and the driver branches are from its forward-compatibility note
    drivers: tuple[int, ...] = ()
    origin: str = ""
    setting: str = ""  # the entry of the variable, or the file, that names it


@frozen
class Search:
    route: str
    candidates: tuple[Library, ...] = ()  # in the loader's order
    driver: Library | None = None  # the host's own file
    beside_driver: Library | None = None  # what libcuda.so.1 is in that file's directory


@frozen
class Subject:
    """An image, a root file system, a process, or the host itself."""

    name: str
    searches: tuple[Search, ...] = ()
    env: dict[str, str] = field(default_factory=dict)  # only what bears on libcuda: the rest may be secret
    in_container: bool = True
    machine: str = ""
    musl: bool = False
    spare: tuple[Library, ...] = ()  # compat libraries, in use or not
    runtime: str = ""
    runtime_source: str = ""
    # An entrypoint that puts a compat directory on the path without asking for the driver's version. None if unknown.
    script: str | None = None


@frozen
class Target:
    """The host. What is empty is not known."""

    driver: str
    gpus: tuple[str, ...] = ()
    machine: str = ""
    library_directory: str = ""
    toolkit: str = ""
    compat_mode: str = "ldconfig"


@frozen
class Cuda:
    target: Target | None = None
    host: tuple[Subject, ...] = ()
    containers: tuple[tuple[Subject, ...], ...] = ()  # of each, the processes that differ
    host_unread: str = ""  # why
    containers_unread: tuple[str, ...] = ()
