"""Who may reach a file."""

from __future__ import annotations

import stat
from pathlib import PurePosixPath
from typing import Iterable

from ...base.host import Host
from .state import Access


def access(host: Host, path: str) -> Access | None:
    found = host.stat(path)
    return Access(path, stat.S_IMODE(found.st_mode), found.st_uid, found.st_gid) if found else None


def closed(host: Host, files: Iterable[str]) -> tuple[Access, ...]:
    """The files, and the directories that lead to them, that deny other users."""
    needed: dict[str, int] = {}
    for file in files:
        target = host.resolve(file)
        parents = (str(each) for path in (file, target) for each in PurePosixPath(path).parents if each.name)
        needed.update(dict.fromkeys(map(host.resolve, parents), stat.S_IXOTH))
        needed[target] = stat.S_IROTH
    found = (access(host, path) for path in sorted(needed) if path)
    return tuple(each for each in found if each and not each.mode & needed[each.path])
