"""glibc's search for libcuda.so.1, and what ldconfig does to it, followed on the files alone."""

from __future__ import annotations

import json
import posixpath
import re
import struct
from dataclasses import replace
from typing import Callable, Iterator, Mapping, Sequence

from ....base.frozen import frozen
from ....base.roots import DIRECTORY, FILE, LINK, LinkLoop, Overlay, Root
from ....system.gpus.catalog import cuda
from ....system.gpus.catalog.cuda import SONAME, Machine
from ....system.libraries import probe as ldconfig
from .. import state as found

ELF_MAGIC, CLASS_64 = b"\x7fELF", 2
SHARED_OBJECT = 3
LOAD, DYNAMIC, NOTE = 1, 2, 4
STRING_TABLE, SONAME_TAG = 5, 14
MAX_SEGMENTS, MAX_SEGMENT = 64, 64 * 1024
NVIDIA = b"NVIDIA Corporation"

PRELOAD_FILE = "/etc/ld.so.preload"
HOOK_FILES = "/etc/ld.so.conf.d/00-compat-"
STUB_TEXT, MAX_STUB = b"CUDA driver is a stub library", 1024 * 1024
ELF_STEPS = 100


@frozen
class Elf:
    machine: int  # 0 for a 32-bit file, which a 64-bit loader passes over
    soname: str = ""
    cuda: str = ""
    drivers: tuple[int, ...] = ()


def _notes(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    offset = 0
    while offset + 12 <= len(data):
        name_size, size = struct.unpack_from("<II", data, offset)
        start = offset + 12 + (name_size + 3) // 4 * 4
        yield data[offset + 12 : start].rstrip(b"\0"), data[start : start + size].rstrip(b"\0")
        offset = start + (size + 3) // 4 * 4


def _forward_compatibility(description: bytes) -> tuple[str, tuple[int, ...]]:
    """The CUDA release and the driver branches. Keys match in any case, as they do for the toolkit."""
    try:
        note = {key.lower(): value for key, value in json.loads(description).items()}
        release = re.fullmatch(r"[0-9]{1,3}\.[0-9]{1,3}", note["cuda version"])
        branches = (each for each in note.get("driver", ()) if isinstance(each, int) and not isinstance(each, bool))
        return release.group() if release else "", tuple(branches)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return "", ()


def parse_elf(read: Callable[[int, int], bytes]) -> Elf | None:
    """The library's header, or None for what no loader takes: another format, a program, or a file cut short."""
    header = read(0, 64)
    if len(header) < 64 or not header.startswith(ELF_MAGIC):
        return None
    if header[4] != CLASS_64:
        return Elf(0)
    kind, machine, table, count = struct.unpack("<16xHH12xQ16xH6x", header)
    listed = read(table, 56 * count) if count <= MAX_SEGMENTS else b""
    if kind != SHARED_OBJECT or not listed or len(listed) != 56 * count:
        return None
    segments = list(struct.iter_unpack("<I4xQQ8xQ16x", listed))

    def contents(wanted: int) -> list[bytes]:
        return [read(offset, min(size, MAX_SEGMENT)) for each, offset, __, size in segments if each == wanted]

    dynamic = b"".join(contents(DYNAMIC)[:1])
    tags = dict(struct.iter_unpack("<qQ", dynamic[: len(dynamic) // 16 * 16]))
    if STRING_TABLE not in tags:
        return None
    address = tags[STRING_TABLE] + tags.get(SONAME_TAG, 0)
    places = (at + address - to for each, at, to, size in segments if each == LOAD and to <= address < to + size)
    soname = next((read(place, 256).partition(b"\0")[0] for place in places), b"")
    described = (text for data in contents(NOTE) for name, text in _notes(data) if name == NVIDIA)
    return Elf(machine, soname.decode(errors="replace"), *_forward_compatibility(next(described, b"")))


def version_in(name: str) -> str:
    named = re.search(r"\.so\.([0-9]{3,4}(?:\.[0-9]{1,9}){0,2})$", name)
    return named.group(1) if named else ""


class Loader:
    def __init__(self, root: Root, machine: Machine, working_directory: str = "/") -> None:
        self.root, self.machine, self.working_directory = Overlay(root), machine, working_directory
        self._headers: dict[str, Elf | None] = {}
        self._cache: str | None = None
        self.chosen_by_toolkit = ""
        self.ngc_script_runs = False

    def mount(self, path: str) -> None:
        """Put the host's libcuda there, as the toolkit does."""
        self._headers[self.root.put(path)] = Elf(self.machine.elf, SONAME)

    def _header(self, file: str) -> Elf | None:
        if file not in self._headers:
            self.root.spend(ELF_STEPS)
            readable = self.root.is_a(FILE, file)
            self._headers[file] = parse_elf(lambda at, size: self.root.piece(file, at, size)) if readable else None
        return self._headers[file]

    def _version(self, file: str) -> str:
        """The version in the file's name, or in its twin's: COPY turns a link into a copy without one."""
        if version_in(file):
            return version_in(file)
        directory, entry = posixpath.dirname(file), self.root.stat(file)
        names = self.root.names(directory, "libcuda.so.*")
        twins = (name for name in names if self.root.stat(f"{directory}/{name}") == entry)
        return next(filter(None, map(version_in, twins)), "")

    def _is_stub(self, file: str) -> bool:
        entry = self.root.stat(file)
        small = entry is not None and entry.size <= MAX_STUB
        return "/stubs/" in file or (small and not version_in(file) and STUB_TEXT in self.root.read(file))

    def library(self, path: str, origin: str = "", setting: str = "") -> found.Library | None:
        """The library at that path, or None where the loader goes on to the next place."""
        absolute = posixpath.join(self.working_directory, path)
        try:
            file = self.root.follow(absolute)
        except LinkLoop:
            there = self.root.is_a(DIRECTORY, posixpath.dirname(absolute))
            return found.Library(absolute, defect=found.LOOP, origin=origin, setting=setting) if there else None
        header = self._header(file) if file else None
        if not file or (header and header.machine != self.machine.elf):
            return None
        seen = found.Library(absolute, file, self._version(file), origin=origin, setting=setting)
        if not header:
            return replace(seen, defect=found.BROKEN)
        return replace(seen, defect=found.STUB if self._is_stub(file) else "", cuda=header.cuda, drivers=header.drivers)

    def _is_libcuda(self, path: str) -> bool:
        header = self._header(self.root.resolve(path)) if self.root.resolve(path) else None
        return header is not None and (header.machine, header.soname) == (self.machine.elf, SONAME)

    def _link_newest(self, directory: str) -> bool:
        """Point libcuda.so.1 at the newest file unless it is one itself, and say whether the directory has libcuda."""
        real = self.root.resolve(directory)
        names = [name for name in self.root.names(directory, "libcuda.so*") if self._is_libcuda(f"{real}/{name}")]
        kinds = {name: self.root.entry(f"{real}/{name}") for name in (*names, SONAME)}
        links = {name for name, entry in kinds.items() if not entry or entry.kind == LINK}
        files = [name for name in names if name not in links or name not in (SONAME, "libcuda.so")]
        if files and SONAME in links:
            self.root.link(f"{real}/{SONAME}", max(files, key=ldconfig.newest_last))
        return bool(files) or SONAME in names

    def run_ldconfig(self, arguments: Sequence[str] = (), write_cache: bool = True) -> None:
        system = ldconfig.system_directories(self.root, self.machine)
        having = [each for each in (*arguments, *ldconfig.configured(self.root), *system) if self._link_newest(each)]
        if write_cache:
            self._cache = posixpath.join(having[0], SONAME) if having else ""

    def _from_cache(self) -> found.Library | None:
        if self._cache is None:
            self._cache = ldconfig.cached(self.root.read(ldconfig.CACHE, ldconfig.MAX_CACHE), self.machine)
        library = self.library(self._cache, found.CACHE) if self._cache else None
        if not library or library.defect == found.LOOP:
            return None
        directory = self.root.resolve(posixpath.dirname(library.path))
        naming = (file for each, file in ldconfig.configured(self.root).items() if self.root.resolve(each) == directory)
        file = next(naming, "")
        if library.file == self.chosen_by_toolkit or file.startswith(HOOK_FILES):
            return replace(library, origin=found.TOOLKIT)
        if directory in map(self.root.resolve, ldconfig.system_directories(self.root, self.machine)):
            return replace(library, origin=found.DEFAULT)
        return replace(library, origin=found.CONFIGURED, setting=file) if file else library

    def _preloaded(self, env: Mapping[str, str]) -> Iterator[found.Library | None]:
        lists = {
            found.PRELOADED: env.get(cuda.PRELOAD, ""),
            found.PRELOAD_FILE: re.sub(r"#.*", "", self.root.text(PRELOAD_FILE)),
        }
        directories = (*entries(env), *ldconfig.system_directories(self.root, self.machine))
        for origin, text in lists.items():
            for entry in (each for each in re.split(r"[\s:]+", text) if "libcuda.so" in each and each != SONAME):
                paths = [entry] if "/" in entry else (posixpath.join(each, entry) for each in directories)
                library = next(filter(None, (self.library(path, origin, entry) for path in paths)), None)
                # One that cannot be preloaded only gives a warning.
                yield library if library and self._is_libcuda(library.file) else None

    def _on_path(self, env: Mapping[str, str]) -> Iterator[found.Library | None]:
        if env.get(cuda.VLLM_SWITCH, "").strip().lower() in ("1", "true"):
            conda = f"{env.get('CONDA_PREFIX', '')}/cuda-compat"
            places = filter(None, (env.get("VLLM_CUDA_COMPATIBILITY_PATH"), conda, cuda.COMPAT_DIRECTORY))
            yield next(filter(None, (self.library(f"{each}/{SONAME}", found.VLLM) for each in places)), None)
        for entry in dict.fromkeys(entries(env)):
            library = self.library(posixpath.join(entry, SONAME), found.PATH, entry)
            if not library and entry.rstrip("/").endswith("/compat/lib") and self.ngc_script_runs:
                library = self.library(f"{entry.rstrip('/')}.real/{SONAME}", found.NGC, entry)
            yield library

    def candidates(self, env: Mapping[str, str]) -> tuple[found.Library, ...]:
        system = ldconfig.system_directories(self.root, self.machine)
        usual = (self.library(f"{each}/{SONAME}", found.DEFAULT) for each in system)
        return tuple(filter(None, (*self._preloaded(env), *self._on_path(env), self._from_cache(), *usual)))


def entries(env: Mapping[str, str]) -> list[str]:
    """The entries of LD_LIBRARY_PATH. An empty one is the working directory."""
    value = env.get(cuda.LIBRARY_PATH, "")
    return re.split("[:;]", value) if value else []
