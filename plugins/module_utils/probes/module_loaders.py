"""The units that load the nvidia module themselves. Whoever loads it first decides its options."""

from __future__ import annotations

import re

from ..catalog import layout
from ..host import Host
from . import commands
from .unit_files import Units

MODULE = re.compile(r"(?:\S*/)?nvidia(?:[-_](?:uvm|modeset|current|open)\S*)?(?:\.ko\S*)?")
LOADS_NOTHING = {"-r", "--remove", "-n", "--dry-run"}


def _loads(command: commands.Command) -> bool:
    named = any(map(MODULE.fullmatch, command.argv[1:]))
    return command.program in ("modprobe", "insmod") and named and not LOADS_NOTHING.intersection(command.argv)


def sets_options(command: commands.Command) -> bool:
    """On modprobe's command line, or in a file written for it."""
    line = " ".join(command.argv)
    return "=" in line if _loads(command) else bool(re.search(r"NVreg_\w{1,64}=", line))


def _is_loader(ran: list[commands.Command]) -> bool:
    # A bare modprobe on the way to the daemon loses nothing when the module is there already.
    launches = any(each.program == layout.DAEMON for each in ran)
    return any(map(sets_options, ran)) or (any(map(_loads, ran)) and not launches)


def probe(host: Host, units: Units) -> tuple[str, ...]:
    services = sorted(name for name in units.started_at_boot(triggered=False) if name.endswith(".service"))
    return tuple(name for name in services if _is_loader(commands.of_unit(host, units.get(name))))
