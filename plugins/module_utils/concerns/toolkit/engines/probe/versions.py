"""Which engines are installed, and their versions. A boot asks for these before it imports anything more."""

from __future__ import annotations

import re
from functools import partial
from typing import Callable, Iterator

from .....base import layout
from .....base.host import Host
from ...catalog import KINDS, OTHER_DIRECTORIES
from ...state import Engine


def find(host: Host, name: str) -> str:
    return host.which(name, (*layout.SYSTEM_PATH, *OTHER_DIRECTORIES))


def installed(host: Host, name: str) -> Engine:
    """The engine with only its program and version."""
    program = find(host, KINDS[name].program)
    banner = host.run([program, "--version"]).out if program and host.live else ""
    version = re.search(r"\sv?([0-9]+\.[0-9]+(?:\.[0-9]+)?)", banner)
    return Engine(name, program, version.group(1) if version else "")


def all_installed(host: Host, mapping: Callable[..., Iterator[Engine]] = map) -> Iterator[Engine]:
    """With a thread pool's `map`, they are asked side by side, and while the caller goes on."""
    return mapping(partial(installed, host), [name for name, kind in KINDS.items() if find(host, kind.program)])
