"""Converges a role's files and links, and replaces and backs up the files that others own."""

from __future__ import annotations

import contextlib
import posixpath
import re
import stat
import time
from typing import Iterator, Sequence

from ....base import layout
from ....base.errors import NodeError
from ....base.frozen import frozen
from ....base.host import Host
from ....base.records import read_whole
from ...systemd.probe import systemd
from . import ledger

BACKUP_SUFFIX = ".gpunode-backup"
# Only for root: a copy has neither the original's access list nor a later tightening of its mode.
BACKUP_MODE = 0o600
LATEST_BACKUPS = 5  # of one file, beside its first
NOTED = ("/etc/", "/usr/share/keyrings/", f"{layout.RECORDS}/")  # in the ledger


@frozen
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


def _note_before(host: Host, differing: Sequence[tuple[Entry, Entry]]) -> None:
    """Adds to the ledger, which is then true of each file whether or not it gets changed."""
    with ledger.updated(host) as noted:
        for found, wanted in differing:
            if wanted.data is not None:
                is_compared = wanted.path.startswith("/etc/")
                noted.files[wanted.path] = ledger.checksum(wanted.data) if is_compared else ""
                if is_compared and found.data is not None:
                    noted.changing[wanted.path] = ledger.checksum(found.data)
            if found.link or wanted.link:
                noted.links.setdefault(wanted.path, found.link)


def _note_after(host: Host, differing: Sequence[tuple[Entry, Entry]]) -> None:
    with ledger.updated(host) as noted:
        for __, wanted in differing:
            noted.changing.pop(wanted.path, None)
            if wanted.data is None:
                noted.files.pop(wanted.path, None)
                if noted.links.get(wanted.path) == wanted.link:
                    del noted.links[wanted.path]


def converge(host: Host, entries: Sequence[Entry], check_mode: bool) -> list[tuple[Entry, Entry]]:
    """Makes the files as wanted. Returns those that differed, as they were and as they are wanted."""
    compared = [(present(host, wanted.path), wanted) for wanted in entries]
    differing = [(found, wanted) for found, wanted in compared if not _same(host, found, wanted)]
    if check_mode:
        return differing
    if lasting := [each for each in differing if each[1].path.startswith(NOTED)]:
        _note_before(host, lasting)
    for found, wanted in differing:
        _flag_consequences(host, found, wanted)
        if wanted.link:
            host.symlink(wanted.path, wanted.link)
        elif wanted.data is not None:
            host.write(wanted.path, wanted.data, wanted.mode)
        else:
            host.remove(wanted.path)
    if lasting:
        _note_after(host, lasting)
    return differing


class Undo:
    """Remembers files as they first were."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._first: dict[str, Entry] = {}
        self._checksums: dict[str, str] = {}  # in the ledger

    def remember(self, *paths: str) -> None:
        for path in paths:
            if path not in self._first:
                self._first[path] = present(self._host, path)
                if (checksum := ledger.read(self._host).files.get(path)) is not None:
                    self._checksums[path] = checksum

    def converge(self, entries: Sequence[Entry]) -> None:
        self.remember(*(each.path for each in entries))
        converge(self._host, entries, check_mode=False)

    def changed(self) -> list[str]:
        return [path for path, first in self._first.items() if present(self._host, path) != first]

    def restore(self, keep: str = "") -> None:
        restored = converge(self._host, [each for each in self._first.values() if each.path != keep], check_mode=False)
        if restored and self._host.exists(ledger.PATH):
            with ledger.updated(self._host) as noted:  # what has come back may be someone's edit
                for __, each in restored:
                    noted.files.pop(each.path, None)
                    if each.path in self._checksums:
                        noted.files[each.path] = self._checksums[each.path]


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


def backups(host: Host, stem: str) -> dict[str, str]:
    """A file's backups, each with the time in its name, the first one first."""
    directory, name = posixpath.split(stem)
    pattern = rf"{re.escape(name)}\.([0-9]{{8}}T[0-9]{{6}}\+*){re.escape(BACKUP_SUFFIX)}"
    matches = filter(None, (re.fullmatch(pattern, each) for each in host.names(directory)))
    return {posixpath.join(directory, each[0]): each[1] for each in sorted(matches, key=lambda each: each[1])}


def _backup_with(host: Host, stem: str, data: bytes) -> str:
    return next((each for each in backups(host, stem) if host.read_bytes(each, len(data) + 1) == data), "")


def _new_backup(host: Host, stem: str) -> str:
    """A free name. It sorts after the first backup's, even if the clock has been set back."""
    stamp = max(time.strftime("%Y%m%dT%H%M%S"), next(iter(backups(host, stem).values()), ""))
    while host.exists(f"{stem}.{stamp}{BACKUP_SUFFIX}"):
        stamp += "+"
    return f"{stem}.{stamp}{BACKUP_SUFFIX}"


def back_up(host: Host, path: str, beside: bool = True) -> str:
    """Copies the file, and returns the copy's path. One `beside` a drop-in might be read by the engine as well.

    Others' code may write the file anew at each run. So a content is kept once, and only the first and latest stay.
    """
    data, target = read_whole(host, path), host.resolve(path)
    if data is None:
        return ""
    stem = target if beside else posixpath.join(layout.BACKUPS, target.lstrip("/"))
    backup = _backup_with(host, stem, data) or _new_backup(host, stem)
    host.write(backup, data, BACKUP_MODE)  # also one that is there, since the latest is known by its mtime
    later = sorted(list(backups(host, stem))[1:], key=lambda each: (each == backup, host.mtime(each)))
    for each in later[:-LATEST_BACKUPS]:
        host.remove(each)
    return backup


def _temporary_backup(host: Host, path: str, data: bytes) -> str:
    """The path of a new backup, or none if there is one with this content."""
    stem = host.resolve(path)
    if _backup_with(host, stem, data):
        return ""
    backup = _new_backup(host, stem)
    host.write(backup, data, BACKUP_MODE)
    return backup


@contextlib.contextmanager
def preserved(host: Host, paths: Sequence[str]) -> Iterator[None]:
    """Puts back those files that the block changes or removes. If the run is killed, their backups stay."""
    kept = []
    for path in paths:
        data, status = read_whole(host, path), host.stat(path)
        if data is not None and status:
            kept.append((path, data, stat.S_IMODE(status.st_mode), _temporary_backup(host, path, data)))
    try:
        yield
    finally:
        for path, data, mode, backup in kept:
            if host.read_bytes(path) != data:
                replace_file(host, path, data, mode)
            if backup:
                host.remove(backup)
