"""The units that load the nvidia module themselves. Whoever loads it first decides its options."""

from __future__ import annotations

import getopt
import re

from ....base import layout
from ....base.host import Host
from . import commands
from .unit_files import Units

MODULE = re.compile(r"(?:\S*/)?nvidia(?:[-_](?:uvm|modeset|current|open)\S*)?(?:\.ko\S*)?")
LOADS_NOTHING = {"-r", "--remove", "-n", "--dry-run"}
# modprobe's options, from kmod's tools/modprobe.c.
SHORT_OPTIONS = "arw:RibfDcnC:d:S:sqvVh"
LONG_OPTIONS = (
    "all",
    "remove",
    "ignore-install",
    "ignore-remove",
    "use-blacklist",
    "force",
    "force-modversion",
    "force-vermagic",
    "first-time",
    "dry-run",
    "syslog",
    "quiet",
    "verbose",
    "config=",
    "dirname=",
    "set-version=",
)


def _loads(command: commands.Command) -> bool:
    named = any(map(MODULE.fullmatch, command.argv[1:]))
    return command.program in ("modprobe", "insmod") and named and not LOADS_NOTHING.intersection(command.argv)


def sets_options(command: commands.Command) -> bool:
    """Whether it sets module options: on modprobe's command line, or in a file written for it."""
    line = " ".join(command.argv)
    return "=" in line if _loads(command) else bool(re.search(r"NVreg_\w{1,64}=", line))


def _is_loader(ran: list[commands.Command]) -> bool:
    # A bare modprobe on the way to the daemon loses nothing when the module is there already.
    launches = any(each.program == layout.DAEMON for each in ran)
    return any(map(sets_options, ran)) or (any(map(_loads, ran)) and not launches)


def _forced(command: commands.Command) -> list[str]:
    """The modules that the command loads whatever their `install` rules say."""
    if command.program != "modprobe":
        return []
    try:
        given, words = getopt.gnu_getopt(list(command.argv[1:]), SHORT_OPTIONS, LONG_OPTIONS)
    except getopt.GetoptError:
        return []
    flags = {flag for flag, __ in given}
    if flags & LOADS_NOTHING or not flags & {"-i", "--ignore-install"}:
        return []
    return [each.replace("-", "_") for each in (words if flags & {"-a", "--all"} else words[:1])]


def past_install_rules(host: Host) -> set[str]:
    """The modules that a unit of the boot loads with `modprobe --ignore-install`."""
    units = Units(host)
    services = (units.get(name) for name in units.started_at_boot(triggered=False) if name.endswith(".service"))
    return {module for unit in services for command in commands.of_unit(host, unit) for module in _forced(command)}


def probe(host: Host, units: Units) -> tuple[str, ...]:
    services = sorted(name for name in units.started_at_boot(triggered=False) if name.endswith(".service"))
    return tuple(name for name in services if _is_loader(commands.of_unit(host, units.get(name))))
