"""Which engines are installed, and their versions. A boot needs no more of them."""

from __future__ import annotations

import re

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


def all_installed(host: Host) -> dict[str, Engine]:
    return {name: installed(host, name) for name, kind in KINDS.items() if find(host, kind.program)}
