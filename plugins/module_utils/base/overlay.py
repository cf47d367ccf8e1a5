"""A machine as it would be with some files changed, so that check mode can probe what a real run would find."""

from __future__ import annotations

import fnmatch
import os
import posixpath
import stat
import time
from typing import Any, NamedTuple

from .host import MAX_READ, Host, Result


class _File(NamedTuple):
    mode: int
    data: bytes = b""
    link: str = ""


DIRECTORY = _File(stat.S_IFDIR | 0o755)


class Overlay(Host):
    """Keeps written, linked and removed files in memory. Programs still run on the machine, and do not see them."""

    def __init__(self, host: Host) -> None:
        super().__init__(host.root or "/")
        self.live, self.unread, self._host = host.live, host.unread, host
        self._files: dict[str, _File | None] = {}  # None for one that was removed

    def run(self, *arguments: Any, **options: Any) -> Result:
        return self._host.run(*arguments, **options)

    def _place(self, path: str) -> str:
        directory, name = posixpath.split(path)
        return posixpath.join(self.resolve(directory), name)

    def _link_target(self, path: str) -> str:
        if path not in self._files:
            return super()._link_target(path)
        return (self._files[path] or DIRECTORY).link

    def _followed(self, path: str) -> str:
        # The links of /proc lead to things that have no path.
        return path if path.startswith(("/proc/", "/sys/")) else self.resolve(path)

    def stat(self, path: str) -> os.stat_result | None:
        place = self._followed(path)
        if place not in self._files:
            return self._host.stat(place) if place else None
        file, now = self._files[place], time.time()
        return file and os.stat_result((file.mode, 0, 0, 1, 0, 0, len(file.data), now, now, now))

    def read_bytes(self, path: str, limit: int = MAX_READ) -> bytes | None:
        place = self._followed(path)
        if place not in self._files:
            return self._host.read_bytes(place, limit) if place else None
        file = self._files[place]
        return file.data[:limit] if file and stat.S_ISREG(file.mode) else None

    def readlink(self, path: str) -> str:
        place = self._place(path)
        return self._link_target(place) if place in self._files else self._host.readlink(path)

    def names(self, directory: str, pattern: str = "*") -> list[str]:
        place = self._followed(directory)
        here = {
            posixpath.basename(path): file for path, file in self._files.items() if posixpath.dirname(path) == place
        }
        present = (name for name in {*self._host.names(directory), *here} if here.get(name, DIRECTORY))
        return sorted(fnmatch.filter(present, pattern))

    def make_directory(self, path: str) -> None:
        if not self.exists(path):
            self.make_directory(posixpath.dirname(path))
            self._files[self._place(path)] = DIRECTORY

    def _put(self, path: str, file: _File) -> None:
        self.make_directory(posixpath.dirname(path))
        self._files[self._place(path)] = file

    def write(self, path: str, data: bytes, mode: int = 0o644, owner: tuple[int, int] = (-1, -1)) -> None:
        self._put(path, _File(stat.S_IFREG | mode, data))

    def symlink(self, path: str, target: str) -> None:
        self._put(path, _File(stat.S_IFLNK | 0o777, link=target))

    def remove(self, path: str) -> None:
        self._files[self._place(path)] = None
