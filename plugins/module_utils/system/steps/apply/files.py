"""Converges a role's files and links, and replaces and backs up the files that others own."""

from __future__ import annotations

import contextlib
import posixpath
import stat
import time
from dataclasses import dataclass
from typing import Iterator, Sequence

from ....base import layout
from ....base.errors import NodeError
from ....base.host import Host
from ....base.records import read_whole
from ...systemd.probe import systemd

BACKUP_SUFFIX = ".gpunode-backup"


@dataclass(frozen=True)
class Entry:
    """A file with `data`, a `link`, or with neither, nothing at all."""

    path: str
    data: bytes | None = None
    link: str = ""
    mode: int = 0o644

    def shown(self) -> str:
        if self.link or self.data is None:
            return f"link to {self.link}\n" if self.link else ""
        binary = b"\0" in self.data
        return f"program of {len(self.data)} bytes\n" if binary else self.data.decode(errors="replace")


def present(host: Host, path: str) -> Entry:
    link, status = host.readlink(path), host.stat(path)
    if link or not status:
        return Entry(path, link=link)
    if not stat.S_ISREG(status.st_mode):
        raise NodeError(f"{path} is in the way: it is neither a file nor a link. Move it aside and run again.")
    return Entry(path, read_whole(host, path), mode=stat.S_IMODE(status.st_mode))


def _same(host: Host, found: Entry, wanted: Entry) -> bool:
    if found.link and wanted.link:  # /lib and /usr/lib are one place
        return host.resolve(found.path) == host.resolve(wanted.link)
    return found == wanted


def _option_lines(entry: Entry) -> list[str]:
    return [line for line in entry.shown().splitlines() if line.startswith("options nvidia")]


def _flag_consequences(host: Host, found: Entry, wanted: Entry) -> None:
    """Notes the reload or reboot that a change makes due. It comes first, so that a run cut short still knows."""
    if not systemd.is_running(host):
        return
    if wanted.path.startswith(f"{layout.UNIT_DIRECTORY}/") and not host.exists(layout.RELOAD_DUE):
        host.write(layout.RELOAD_DUE, b"")
    if wanted.path == layout.MODPROBE_CONFIG and host.exists("/sys/module/nvidia/initstate"):
        flagged = host.exists(layout.MODULE_OPTIONS_DUE)
        loaded_with = host.read(layout.MODULE_OPTIONS_DUE).splitlines() if flagged else _option_lines(found)
        if loaded_with == _option_lines(wanted):
            host.remove(layout.MODULE_OPTIONS_DUE)
        else:
            host.write(layout.MODULE_OPTIONS_DUE, "\n".join(loaded_with).encode())


def converge(host: Host, entries: Sequence[Entry], check_mode: bool) -> list[tuple[Entry, Entry]]:
    """Makes the files as wanted. Returns those that differed, as they were and as they are wanted."""
    compared = [(present(host, wanted.path), wanted) for wanted in entries]
    differing = [(found, wanted) for found, wanted in compared if not _same(host, found, wanted)]
    for found, wanted in () if check_mode else differing:
        _flag_consequences(host, found, wanted)
        if wanted.link:
            host.symlink(wanted.path, wanted.link)
        elif wanted.data is not None:
            host.write(wanted.path, wanted.data, wanted.mode)
        else:
            host.remove(wanted.path)
    return differing


class Undo:
    """Remembers files as they first were."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._first: dict[str, Entry] = {}

    def remember(self, *paths: str) -> None:
        for path in paths:
            self._first.setdefault(path, present(self._host, path))

    def converge(self, entries: Sequence[Entry]) -> None:
        self.remember(*(each.path for each in entries))
        converge(self._host, entries, check_mode=False)

    def changed(self) -> list[str]:
        return [path for path, first in self._first.items() if present(self._host, path) != first]

    def restore(self, keep: str = "") -> None:
        converge(self._host, [each for each in self._first.values() if each.path != keep], check_mode=False)


def replace_file(host: Host, path: str, data: bytes | None, mode: int = 0o644) -> None:
    """Writes the file, or with no data removes it. `mode` is for one that is not there yet."""
    target = host.resolve(path)  # a link stays a link
    old = host.stat(target)
    if data is None:
        host.remove(target)
    elif old:
        host.write(target, data, stat.S_IMODE(old.st_mode), (old.st_uid, old.st_gid))
    else:
        host.write(target, data, mode)


def back_up(host: Host, path: str, beside: bool = True) -> str:
    """Copies the file, and returns the copy's path. One `beside` a drop-in might be read by the engine as well."""
    data, target = read_whole(host, path), host.resolve(path)
    if data is None:
        return ""
    stem = target if beside else posixpath.join(layout.BACKUPS, target.lstrip("/"))
    stem += time.strftime(".%Y%m%dT%H%M%S")
    while host.exists(stem + BACKUP_SUFFIX):
        stem += "+"
    # Only for root: the copy has neither the original's access list nor a later tightening of its mode.
    host.write(stem + BACKUP_SUFFIX, data, 0o600)
    return stem + BACKUP_SUFFIX


@contextlib.contextmanager
def preserved(host: Host, paths: Sequence[str]) -> Iterator[None]:
    """Puts back those files that the block changes or removes. If the run is killed, their backups stay."""
    kept = [(path, host.read_bytes(path), host.stat(path), back_up(host, path)) for path in paths]
    try:
        yield
    finally:
        for path, data, status, backup in kept:
            if status and backup:
                if host.read_bytes(path) != data:
                    replace_file(host, path, data, stat.S_IMODE(status.st_mode))
                host.remove(backup)
