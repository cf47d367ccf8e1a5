"""The Python that the installed command runs under, and the files that the roles have written."""

from __future__ import annotations

import re
import stat
import sys

from ...base import checksums
from ...base.host import Host
from ...base.layout import COMMAND

DIRECTORIES = ("/usr/bin", "/usr/local/bin")
# On EL8, `python3` is too old.
TRIAL = "import sys, zipimport; sys.exit(sys.version_info < (3, 8))"


def _candidates(host: Host) -> list[str]:
    """The system's own first, and there `python3`, which outlasts an upgrade of the system; then the newest."""
    found = []
    for directory in DIRECTORIES:
        minors = (re.fullmatch(r"python3\.(\d+)", name) for name in host.names(directory))
        newest_first = sorted((int(each[1]) for each in minors if each), reverse=True)
        found += [f"{directory}/python3", *(f"{directory}/python3.{minor}" for minor in newest_first)]
    return found


def interpreter(host: Host, command: str) -> str:
    """The Python that the command has, while it will do. Ours, without its venv, is the last resort."""
    installed = host.read(command, 256).partition("\n")[0][2:].split()[:1]
    candidates = sorted(filter(host.exists, _candidates(host)), key=lambda path: path not in installed)
    working = (path for path in candidates if host.run([path, "-I", "-c", TRIAL]).ok)
    return next(working, "") or host.resolve(sys.executable)


def first_line(host: Host, command: str) -> bytes:
    return f"#!{interpreter(host, command)} -I\n".encode()


def _checksum(host: Host, path: str) -> str:
    link, status = host.readlink(path), host.stat(path)
    if link:
        return checksums.of_link(link)
    data = host.read_bytes(path)
    return checksums.of_file(data, stat.S_IMODE(status.st_mode)) if status and data is not None else "unread"


def _command_runs(host: Host) -> bool:
    status = host.stat(COMMAND)
    if not status or host.readlink(COMMAND) or stat.S_IMODE(status.st_mode) != 0o755:
        return False
    return (host.read_bytes(COMMAND, 256) or b"").startswith(first_line(host, COMMAND))


def own_files(host: Host) -> dict[str, str]:
    """The checksum of each file that the roles may have written, so the controller sees when none needs writing."""
    found = {COMMAND: checksums.OF_COMMAND} if _command_runs(host) else {}
    for place, pattern in checksums.PLACES:
        for directory in host.paths(place[:-2]) if place.endswith("/*") else [place]:
            found.update({path: _checksum(host, path) for path in host.paths(directory, pattern)})
    return found
