"""Reading a file system that somebody else made: no link leads out of it, and the work is bounded.

`Host` trusts the machine that it reads. A container's owner can change its files while root looks at them.
"""

from __future__ import annotations

import contextlib
import fnmatch
import os
import posixpath
import re
import stat
from abc import ABC, abstractmethod
from typing import Iterator, Sequence

from .errors import NodeError
from .frozen import frozen
from .host import MAX_LINKS

FILE, DIRECTORY, LINK, SPECIAL = "file", "directory", "link", "special"
MAX_PATH, MAX_NAME = 4096, 255
MAX_STEPS = 500_000
MAX_TEXT = 1024 * 1024
MAX_STARS = 2  # before Python 3.9, fnmatch takes exponential time in their number


@frozen
class Entry:
    kind: str
    size: int = 0
    target: str = ""


class LinkLoop(Exception):
    pass


class Root(ABC):
    """A file system as a process inside sees it. The three abstract methods get paths with no link on the way."""

    def __init__(self) -> None:
        self._steps = 0

    @abstractmethod
    def entry(self, path: str) -> Entry | None:
        """What is at the path, if anything."""

    @abstractmethod
    def children(self, directory: str) -> list[str]:
        """The names in the directory."""

    @abstractmethod
    def piece(self, file: str, offset: int, size: int) -> bytes:
        """That part of the file."""

    def spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > MAX_STEPS:
            raise NodeError(f"The library search looks at more than {MAX_STEPS} names, which is the limit.")

    def follow(self, path: str) -> str:
        """The path as the kernel resolves it, or "" if nothing is there. Raises LinkLoop."""
        resolved, pending, links = "", path.split("/")[::-1], 0
        self.spend(len(pending))
        while pending:
            name = pending.pop()
            if name in ("", ".", ".."):
                resolved = resolved.rpartition("/")[0] if name == ".." else resolved
                continue
            candidate = f"{resolved}/{name}"
            found = self.entry(candidate) if len(candidate) < MAX_PATH and "\0" not in name else None
            if not found or (pending and found.kind not in (DIRECTORY, LINK)):
                return ""
            if found.kind != LINK:
                resolved = candidate
                continue
            links += 1
            if links > MAX_LINKS:
                raise LinkLoop(path)
            parts = found.target.split("/")
            self.spend(len(parts))
            pending.extend(parts[::-1])
            resolved = "" if found.target.startswith("/") else resolved
        return resolved or "/"

    def resolve(self, path: str) -> str:
        try:
            return self.follow(path)
        except LinkLoop:
            return ""

    def stat(self, path: str) -> Entry | None:
        resolved = self.resolve(path)
        return self.entry(resolved) if resolved else None

    def is_a(self, kind: str, path: str) -> bool:
        found = self.stat(path)
        return found is not None and found.kind == kind

    def names(self, directory: str, pattern: str) -> list[str]:
        if pattern.count("*") > MAX_STARS or len(pattern) > MAX_NAME:
            raise NodeError(
                f"The pattern {pattern[:80]!r} is past the limit: {MAX_STARS} stars, {MAX_NAME} characters."
            )
        real = self.resolve(directory)
        names = self.children(real) if self.is_a(DIRECTORY, directory) else []
        self.spend(len(names) + len(pattern))
        try:
            matching = fnmatch.filter(names, pattern)
        except re.error:  # [z-a], on older Pythons
            return []
        shown = (name for name in matching if pattern[:1] == "." or name[:1] != ".")
        return sorted(name for name in shown if self.entry(posixpath.join(real, name)))

    def glob(self, pattern: str) -> list[str]:
        paths = [""]
        for part in filter(None, pattern.split("/")):
            self.spend(len(paths))
            wild = any(sign in part for sign in "*?[")
            paths = [f"{each}/{name}" for each in paths for name in (self.names(each, part) if wild else [part])]
        return [path for path in paths if self.resolve(path)]

    def read(self, path: str, limit: int = MAX_TEXT) -> bytes:
        """A regular file's bytes, never past its stated size: some files in /proc block their reader."""
        found = self.stat(path)
        if not found or found.kind != FILE or not found.size:
            return b""
        if found.size > limit:
            raise NodeError(f"{path} is larger than {limit >> 20} MiB, which is the limit.")
        self.spend(found.size >> 8)
        return self.piece(self.resolve(path), 0, found.size)

    def text(self, path: str) -> str:
        return os.fsdecode(self.read(path))


class Directory(Root):
    """An unpacked image, or /proc/PID/root."""

    def __init__(self, top: str) -> None:
        super().__init__()
        self.top = top.rstrip("/")
        self._entries: dict[str, Entry | None] = {}

    @contextlib.contextmanager
    def _pinned(self, path: str) -> Iterator[int]:
        """A handle that opens nothing, reached name by name, so that a link put there meanwhile is not followed."""
        handle = os.open(self.top + "/", os.O_PATH | os.O_DIRECTORY)
        try:
            for name in filter(None, path.split("/")):
                self.spend(1)
                parent, handle = handle, os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=handle)
                os.close(parent)
            yield handle
        except OSError as error:
            error.filename = self.top + path
            raise
        finally:
            os.close(handle)

    def _stat(self, path: str) -> Entry | None:
        try:
            with self._pinned(path) as handle:
                found = os.fstat(handle)
                if stat.S_ISLNK(found.st_mode):
                    return Entry(LINK, target=os.readlink("", dir_fd=handle))
        except PermissionError:
            raise
        except (OSError, ValueError):
            return None
        kinds = {stat.S_IFREG: FILE, stat.S_IFDIR: DIRECTORY}
        return Entry(kinds.get(stat.S_IFMT(found.st_mode), SPECIAL), found.st_size)

    def entry(self, path: str) -> Entry | None:
        if path not in self._entries:
            self._entries[path] = self._stat(path)
        return self._entries[path]

    def children(self, directory: str) -> list[str]:
        with self._pinned(directory) as handle:
            return os.listdir(f"/proc/self/fd/{handle}") if stat.S_ISDIR(os.fstat(handle).st_mode) else []

    def piece(self, file: str, offset: int, size: int) -> bytes:
        with self._pinned(file) as handle:
            found = os.fstat(handle)
            if not stat.S_ISREG(found.st_mode) or offset >= found.st_size:
                return b""
            with open(f"/proc/self/fd/{handle}", "rb", buffering=0) as opened:
                return os.pread(opened.fileno(), min(size, found.st_size - offset), offset)

    def is_opaque(self, directory: str) -> bool:
        """Whether this layer of overlayfs hides what lower layers have in the directory."""
        with self._pinned(directory) as handle:
            attributes = (each for each in os.listxattr(f"/proc/self/fd/{handle}") if each.endswith(".overlay.opaque"))
            return any(os.getxattr(f"/proc/self/fd/{handle}", each) == b"y" for each in attributes)


class Layers(Root):
    """The layers of an image, topmost first, merged as overlayfs would. A special file stands for a deleted one."""

    def __init__(self, layers: Sequence[Directory]) -> None:
        super().__init__()
        self._merged = {"/": list(layers)}

    def _having(self, path: str) -> Iterator[tuple[Directory, Entry]]:
        return ((layer, entry) for layer in self._of(posixpath.dirname(path)) if (entry := layer.entry(path)))

    def _of(self, directory: str) -> list[Directory]:
        if directory not in self._merged:
            layers = []
            for layer, entry in self._having(directory):
                if entry.kind == DIRECTORY:
                    layers.append(layer)
                if entry.kind != DIRECTORY or layer.is_opaque(directory):
                    break
            self._merged[directory] = layers
        return self._merged[directory]

    def entry(self, path: str) -> Entry | None:
        topmost = next((entry for __, entry in self._having(path)), None)
        return topmost if topmost and topmost.kind != SPECIAL else None

    def children(self, directory: str) -> list[str]:
        return list({name for layer in self._of(directory) for name in layer.children(directory)})

    def piece(self, file: str, offset: int, size: int) -> bytes:
        return next(self._having(file))[0].piece(file, offset, size)


class Overlay(Root):
    """A root with changes that exist only in memory."""

    def __init__(self, base: Root) -> None:
        super().__init__()
        self._base = base
        self._entries: dict[str, Entry] = {}
        self._added: dict[str, set[str]] = {}
        self._data: dict[str, bytes] = {}

    def _place(self, path: str, entry: Entry) -> str:
        parent, name = posixpath.split(path)
        missing = []
        while not self.is_a(DIRECTORY, parent):
            parent, last = posixpath.split(parent)
            missing.append(last)
        placed = self.resolve(parent)
        for each, made in [*((last, Entry(DIRECTORY)) for last in reversed(missing)), (name, entry)]:
            self._added.setdefault(placed, set()).add(each)
            placed = posixpath.join(placed, each)
            self._entries[placed] = made
        return placed

    def put(self, path: str, text: str = "") -> str:
        """Add a file, and return where it landed."""
        data = os.fsencode(text)
        placed = self._place(path, Entry(FILE, len(data)))
        self._data[placed] = data
        return placed

    def link(self, path: str, target: str) -> None:
        self._place(path, Entry(LINK, target=target))

    def entry(self, path: str) -> Entry | None:
        return self._entries.get(path) or self._base.entry(path)

    def children(self, directory: str) -> list[str]:
        below = [] if directory in self._entries else self._base.children(directory)
        return list({*below, *self._added.get(directory, ())})

    def piece(self, file: str, offset: int, size: int) -> bytes:
        return self._data[file][offset : offset + size] if file in self._data else self._base.piece(file, offset, size)
