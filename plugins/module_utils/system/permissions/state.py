"""The owners and modes of the files that ordinary users need."""

from __future__ import annotations

import shlex
from typing import Iterable

from ...base.frozen import frozen


@frozen
class Access:
    path: str
    mode: int
    uid: int = 0
    gid: int = 0

    def __str__(self) -> str:
        return f"{self.path} is {self.mode:04o} {self.uid}:{self.gid}"


@frozen
class Permissions:
    nodes: tuple[Access, ...] = ()
    # Files, and directories on the way to them, that shut out other users.
    driver: tuple[Access, ...] = ()
    toolkit: tuple[Access, ...] = ()


def open_up(closed: Iterable[Access]) -> str:
    return shlex.join(["chmod", "go+rX", *(each.path for each in closed)])
