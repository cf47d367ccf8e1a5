"""A root and an environment as far as libcuda goes, with what NVIDIA's toolkit does to a container before it starts."""

from __future__ import annotations

import posixpath
import re
from dataclasses import replace
from typing import Iterator, Mapping, Sequence

from ....base.errors import NodeError
from ....base.frozen import frozen
from ....base.roots import FILE, Root
from ....base.text import numbers
from ....system.gpus.catalog import cuda
from ....system.libraries import probe as ldconfig
from ..state import AS_IS, CDI, LEGACY, Library, Search, Subject, Target
from .loader import HOOK_FILES, Loader, entries

DROP_INS = "/etc/ld.so.conf.d"
NO_MOUNTS, HAS_HOOK, HAS_MODES = (1, 17, 4), (1, 17, 5), (1, 17, 7)
ALWAYS_CACHES, READS_NOTE = (1, 18, 0), (1, 20, 0)
SPARES_KNOWN_DIRECTORIES = NEEDS_NO_CACHE = (1, 18, 1)
MAX_VARIABLE = 128 * 1024  # the kernel's own limit
MAX_SCRIPT, MAX_WORDS, MAX_SPARE = 256 * 1024, 64, 8
KEPT = (cuda.LIBRARY_PATH, cuda.PRELOAD, cuda.CAPABILITIES, cuda.DISABLE_REQUIRE, "NVIDIA_REQUIRE_")
COMPAT_PLACES = (
    cuda.COMPAT_DIRECTORY,
    f"{cuda.COMPAT_DIRECTORY}/lib.real",
    "/usr/local/cuda-*/compat",
    "/opt/conda/cuda-compat",
)
PYTHON_PREFIXES = ("/usr/local", "/opt/conda", "/opt/venv")
TORCH_CUDA = re.compile(r"""^cuda\b[^=\n]*= *["']([0-9]{1,2}\.[0-9]{1,2})["']""", re.MULTILINE)
ASKS_FOR_DRIVER = re.compile(r"/proc/driver/nvidia|nvidia-smi|/sys/module/nvidia")


def _toolkit_version(target: Target) -> tuple[int, ...]:
    return (*numbers(target.toolkit or cuda.LATEST_TOOLKIT), 0, 0)[:3]


def compat_mode(target: Target, route: str) -> str:
    """How a compat library is switched on: `mount`, `ldconfig`, `hook` or `disabled`."""
    version = _toolkit_version(target)
    if route == CDI:
        return "hook" if version >= HAS_HOOK else "disabled"
    if version < HAS_MODES:
        return "mount" if version < NO_MOUNTS else "disabled"
    # `docker run --gpus` never runs the hook.
    return target.compat_mode if target.compat_mode in ("mount", "ldconfig") else "disabled"


def enables(library: Library, target: Target, mode: str) -> bool:
    """Whether the toolkit switches this compat library on. It never considers the GPU's model."""
    own, host = numbers(library.version), numbers(target.driver)
    if mode == "hook" and library.cuda and _toolkit_version(target) >= READS_NOTE:
        return host[0] in library.drivers and own[: len(host)] > host
    return mode != "disabled" and own[:1] > host[:1]


def _compat_library(loader: Loader, target: Target, mode: str) -> Library | None:
    root = loader.root
    directory = root.resolve(cuda.COMPAT_DIRECTORY)
    paths = [f"{directory}/{name}" for name in root.names(cuda.COMPAT_DIRECTORY, "libcuda.so.*.*")]
    if mode == "hook":
        paths = [path for path in paths if root.resolve(path) == path and root.is_a(FILE, path)]
        if len(paths) != 1 or (_toolkit_version(target) < NEEDS_NO_CACHE and not root.resolve(ldconfig.CACHE)):
            return None
    libraries = filter(None, map(loader.library, sorted(paths, key=ldconfig.newest_last, reverse=True)))
    return next((each for each in libraries if enables(each, target, mode)), None)


def _update_cache_for_cdi(loader: Loader, target: Target, directory: str) -> None:
    root, version = loader.root, _toolkit_version(target)
    known: list[str] = []
    if version >= SPARES_KNOWN_DIRECTORIES:
        if not root.resolve(ldconfig.CONFIG):
            root.put(ldconfig.CONFIG, f"include {DROP_INS}/*.conf")
        system = ldconfig.system_directories(root, loader.machine)
        known = [*system, *ldconfig.configured(root)]
        root.put(f"{DROP_INS}/zz-nvcr-0.conf", "\n".join(system))
    # So the driver's directory no longer comes first, and any earlier file of the image's wins.
    if directory not in known:
        root.put(f"{DROP_INS}/00-nvcr-0.conf", directory)
    loader.run_ldconfig(write_cache=version >= ALWAYS_CACHES or bool(root.resolve(ldconfig.CACHE)))


def inject(loader: Loader, target: Target, route: str) -> str:
    """Mounts the driver and runs the hooks. Returns the path of the host's libcuda in the container."""
    own = f"/usr/lib/{loader.machine.name}-linux-gnu" if ldconfig.is_debian(loader.root) else "/usr/lib64"
    directory = own if route == LEGACY else target.library_directory or own
    mounted = f"{directory}/libcuda.so.{target.driver}"
    loader.mount(mounted)
    mode = compat_mode(target, route)
    compat = _compat_library(loader, target, mode)
    directories = [directory]
    if compat:
        loader.chosen_by_toolkit = compat.file
        compat_directory = compat.file.rpartition("/")[0]
        if mode == "mount":
            loader.root.link(f"{directory}/libcuda.so.{compat.version}", compat.file)
        elif mode == "hook":
            loader.root.put(f"{HOOK_FILES}0.conf", compat_directory)
        else:
            directories.insert(0, compat_directory)
    if route == LEGACY:
        loader.run_ldconfig(directories)
    else:
        _update_cache_for_cdi(loader, target, directory)
    return mounted


@frozen
class Launch:
    """How the program is started."""

    env: Mapping[str, str]
    working_directory: str = "/"
    command: Sequence[str] = ()
    architecture: str = ""


def machine_of(root: Root, named: str, fallback: str) -> cuda.Machine:
    by_name = [each for each in cuda.MACHINES.values() if (named or fallback) in (each.name, each.docker_name)]
    if named and not by_name:
        raise NodeError(f"The image is built for {named}. Only amd64 and arm64 are known.")
    present = [each for each in cuda.MACHINES.values() if not named and root.resolve(each.loader)]
    return next(iter([each for each in by_name if each in present] or present or by_name), cuda.MACHINES["x86_64"])


def _is_musl(root: Root, machine: cuda.Machine) -> bool:
    glibc = (root.resolve(f"{each}/libc.so.6") for each in ldconfig.system_directories(root, machine))
    real = (file for file in glibc if posixpath.basename(file).startswith(("libc.so", "libc-")))
    return bool(root.resolve(f"/lib/ld-musl-{machine.name}.so.1")) and not any(real)


def release_in(name: str) -> str:
    """libcudart.so.12.6.77 gives 12.6, and libcudart.so.12 gives 12. CUDA 11 calls all of its own 11.0."""
    named = re.search(r"libcudart[^/]*\.so\.([0-9]{1,2}(?:\.[0-9]{1,2})?)(?:\.[0-9]+)?$", name)
    return named.group(1) if named else ""


def _of_wheels(root: Root, env: Mapping[str, str]) -> list[tuple[str, str]]:
    """The runtimes in the first Python that has any. PyTorch's counts alone, since it never loads the others."""
    on_path = (posixpath.dirname(each.rstrip("/")) for each in env.get("PATH", "").split(":")[:MAX_WORDS])
    for prefix in dict.fromkeys(each for each in (*on_path, *PYTHON_PREFIXES) if not re.search(r"[*?\[]", each)):
        packages = f"{prefix}/lib/python3*/*-packages"
        stated = ((TORCH_CUDA.search(root.text(file)), file) for file in root.glob(f"{packages}/torch/version.py"))
        found = [(named.group(1), file) for named, file in stated if named]
        found = found or [(release_in(file), file) for file in root.glob(f"{packages}/nvidia/cu*/lib/libcudart.so.*")]
        if found:
            return found
    return []


def _runtimes(root: Root, env: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Each CUDA runtime's release and source. Wheels find their own by RPATH, whatever the base image has."""
    if declared := re.match(r"[0-9]{1,2}\.[0-9]{1,2}(?![0-9])", env.get("CUDA_VERSION", "")):
        yield declared.group(), "CUDA_VERSION"
    else:
        directories = (*entries(env)[:MAX_WORDS], "/usr/local/cuda/lib64", "/opt/conda/lib")
        listed = ([f"{each}/{name}" for name in root.names(each, "libcudart.so.*")] for each in directories)
        yield from ((release_in(file), file) for file in map(root.resolve, next(filter(None, listed), [])))
    yield from _of_wheels(root, env)


def _careless_script(root: Root, launch: Launch) -> str:
    words = [word for each in launch.command for word in re.split(r"[\s;&|'\"]+", each) if word][:MAX_WORDS]
    directories = (launch.working_directory, *launch.env.get("PATH", "").split(":")[:MAX_WORDS])
    files = (next(filter(None, (root.resolve(posixpath.join(d, word)) for d in directories)), "") for word in words)
    small = (file for file in files if (entry := root.stat(file)) and entry.kind == FILE and entry.size <= MAX_SCRIPT)
    scripts = {"The image's command": " ".join(launch.command), **{file: root.text(file) for file in small}}
    for name, text in scripts.items():
        code = [line.partition("#")[0] for line in text.splitlines()]
        values = (word for line in code for word in line.split() if word.startswith(f"{cuda.LIBRARY_PATH}="))
        if any("/compat" in each for each in values) and not ASKS_FOR_DRIVER.search("\n".join(code)):
            return name
    return ""


def _runs_ngc_script(root: Root, launch: Launch) -> bool:
    """Whether NGC's /etc/shinit_v2 runs, as it does in every bash. An unknown command is taken for one."""
    shells = (each for each in launch.command if posixpath.basename(each) == "bash" or each.endswith(".sh"))
    return bool(root.resolve("/etc/shinit_v2")) and (not launch.command or any(shells))


def _spare(loader: Loader) -> tuple[Library, ...]:
    paths = [path for place in COMPAT_PLACES for path in loader.root.glob(f"{place}/{cuda.SONAME}")]
    found: dict[str, Library] = {}
    for library in filter(None, map(loader.library, paths[:MAX_SPARE])):
        found.setdefault(library.file, library)
    return tuple(found.values())


def _own_driver(loader: Loader, env: Mapping[str, str], target: Target, met: Sequence[Library]) -> str:
    """Where a root that has the driver already has it."""
    directories = (
        *(posixpath.dirname(each.file) for each in met if each.version == target.driver),
        *env.get("NVIDIA_CTK_LIBCUDA_DIR", "").split(":"),
        target.library_directory,
        *ldconfig.system_directories(loader.root, loader.machine),
        "/usr/local/nvidia/lib64",
    )
    paths = (f"{each}/libcuda.so.{target.driver}" for each in directories if each)
    return next((path for path in map(loader.root.resolve, paths) if path and loader.library(path)), "")


def search(loader: Loader, env: Mapping[str, str], target: Target, route: str) -> Search:
    capabilities = {each.strip() for each in env.get(cuda.CAPABILITIES, "").split(",")} - {""}
    withheld = route == LEGACY and capabilities and capabilities.isdisjoint(("all", "compute"))
    mounted = "" if route == AS_IS or withheld else inject(loader, target, route)
    candidates = loader.candidates(env)
    mounted = mounted or _own_driver(loader, env, target, candidates)
    if not mounted:
        return Search(route, candidates)
    beside = loader.library(posixpath.join(posixpath.dirname(mounted), cuda.SONAME))
    return Search(route, candidates, loader.library(mounted), beside)


def describe(name: str, root: Root, launch: Launch, target: Target, routes: Sequence[str]) -> Subject:
    kept = {key: value for key, value in launch.env.items() if key.startswith(KEPT)}
    if sum(map(len, kept.values())) > MAX_VARIABLE:
        raise NodeError(f"{', '.join(kept)[:200]}: longer than {MAX_VARIABLE >> 10} KiB, which is the limit.")
    machine = machine_of(root, launch.architecture, target.machine)
    runtime, source = max(_runtimes(root, launch.env), key=lambda each: numbers(each[0]), default=("", ""))
    loaders = {route: Loader(root, machine, launch.working_directory) for route in routes}
    for route, loader in loaders.items():
        loader.ngc_script_runs = route != AS_IS and _runs_ngc_script(root, launch)
    return Subject(
        name=name,
        searches=tuple(search(loader, launch.env, target, route) for route, loader in loaders.items()),
        env=kept,
        machine=machine.name,
        musl=_is_musl(root, machine),
        spare=_spare(Loader(root, machine)),
        runtime=runtime,
        runtime_source=source,
        script=_careless_script(root, launch) if launch.command else None,
    )


def with_implied_requirement(subject: Subject, env: Mapping[str, str]) -> Subject:
    """The subject with its CUDA_VERSION as a requirement, which the toolkit applies where an image states none."""
    release = ".".join(map(str, numbers(env.get("CUDA_VERSION", ""))[:2]))
    if not release or env.get("NVIDIA_REQUIRE_CUDA"):
        return subject
    return replace(subject, env={**subject.env, "CUDA_VERSION": f"cuda>={release}"})
