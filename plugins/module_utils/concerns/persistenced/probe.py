"""Who runs nvidia-persistenced: found by what units run and by the live processes, never by name."""

from __future__ import annotations

import re
from dataclasses import replace

from ...base import layout
from ...base.host import Host
from ...base.text import number
from ...node_state import State
from ...system.processes.probe import processes
from ...system.systemd.probe import commands, module_loaders, systemd
from ...system.systemd.probe.unit_files import Unit, Units
from .state import Owner, Persistenced

ONLY_PRINTS = {"-v", "--version", "-h", "--help"}
# Commands that are no work of a unit's own.
PLUMBING = {"set", "exit", "true", "false", ":", "[", "[[", "test", "echo", "printf", "logger", "sleep", "wait", "cd"}
HISTORY = ("ConditionTimestampMonotonic", "ActiveState", "SubState", "Result", "Type", "ExecMainPID")
UNKNOWN_KEY = 2  # getent's exit status


def _stays_active(unit: Unit) -> bool:
    # The daemon always forks. A unit that ends then either kills it or would start a second when asked again.
    return unit.value("Type") == "forking" or unit.flag("RemainAfterExit") or unit.value("Restart") == "always"


def _is_other_work(command: commands.Command) -> bool:
    """Whether a command is neither plumbing nor a step towards the daemon, such as a pgrep or loading its module."""
    line = " ".join(command.argv)
    if layout.DAEMON in line or re.match(r"\S*modprobe .*nvidia", line):
        return False
    return command.program not in PLUMBING or bool(re.search(r">\s*/(?!dev/|var/log/)", line))


def _owner(host: Host, unit: Unit, enabled: bool, main_process: bool) -> Owner | None:
    ran = commands.of_unit(host, unit)
    launches = [each for each in ran if each.program == layout.DAEMON and not ONLY_PRINTS.intersection(each.argv)]
    shown_by_process = main_process or unit.own.get("X-Gpunode-Found-By") == "process"
    if not unit.file or not (launches or shown_by_process):
        return None
    how, command = "process", unit.value("ExecStart").partition(" ")[0]  # another party's arguments may be secret
    if launches:
        how, command = "direct", " ".join(launches[0].argv)
        if launches[0].script:
            how, command = "script", f"{command} (in {launches[0].script})"
    others = {each.program for each in ran if _is_other_work(each)}
    others.update("nvidia's module options" for each in ran if module_loaders.sets_options(each))
    return replace(
        Owner(unit.name, unit.file, how, command, enabled, unit.masked, _stays_active(unit)),
        always_restarts=unit.value("Restart") == "always",
        other_commands=tuple(sorted(others)),
        role=unit.own.get("X-Gpunode-Role", ""),
    )


def _came_up_empty(shown: dict[str, str]) -> bool:
    tried = shown.get("ConditionTimestampMonotonic", "0") != "0"
    over = shown.get("ActiveState") == "inactive" or shown.get("SubState") == "exited"
    # A forking unit that has had a main process did start the daemon, and was stopped since.
    stopped = shown.get("Type") == "forking" and shown.get("ExecMainPID") != "0"
    return tried and over and shown.get("Result") == "success" and not stopped


def _owners(host: Host, units: Units, names: set[str], live: Persistenced) -> list[Owner]:
    holders = live.holding_units
    pids = {daemon.pid for daemon in live.host_daemons}
    led_by_daemon = {
        each["Id"]
        for each in systemd.show(host, sorted(holders & names), "MainPID")
        if number(each.get("MainPID", "")) in pids
    }
    enabled = units.started_at_boot(triggered=False)
    found = (_owner(host, units.get(name), name in enabled, name in led_by_daemon) for name in sorted(names))
    owners = [owner for owner in found if owner]
    shown = systemd.show(host, [owner.unit for owner in owners if owner.unit not in holders], *HISTORY)
    empty = {each["Id"] for each in shown if _came_up_empty(each)}
    return [replace(owner, came_up_empty=owner.unit in empty) for owner in owners]


def probe(host: Host, units: Units) -> Persistenced:
    live = processes.persistenced(host)
    holders = live.holding_units
    managed, enabled = units.with_drop_in(layout.PERSISTENCED_DROP_IN), units.started_at_boot(triggered=False)
    stock = units.get(units.canonical(layout.STOCK_UNIT))
    # A timer or a path unit starts its service again only once that has ended, and an owner never ends.
    recurring = {name for name in units.triggered() if not _stays_active(units.get(name))}
    triggered = (recurring | (units.started_at_boot() - enabled)) - {stock.name}
    names = {name for name in {stock.name, *holders, *managed, *enabled} if name.endswith(".service")}
    launchers = _owners(host, units, names, live)
    owners = tuple(owner for owner in launchers if owner.unit not in triggered)
    unowned = holders.union(each.unit for each in launchers).difference(each.unit for each in owners)
    recorded = {unit for name in managed for unit in units.get(name).own.get("X-Gpunode-Yields-To", "").split()}
    return replace(
        live,
        owners=owners,
        stock_unit=stock.name,
        stock_unit_file=stock.file,
        stock_masked=stock.masked,
        roles={name: units.get(name).own.get("X-Gpunode-Role", "") for name in managed},
        yields_to=tuple(sorted((unowned | recorded) & enabled - {stock.name})),
    )


def unknown_users(host: Host, state: State) -> dict[str, str]:
    """Each owner whose --user does not exist, with that user. A daemon that runs has found its own."""
    owners = state.persistenced.owners if host.live and not state.persistenced.host_daemons else ()
    users = {
        each.unit: user
        for each in owners
        for user in commands.option_values(each.command.split(), "--user", "-u")
        if re.fullmatch(r"[A-Za-z_][\w.-]*", user) and not each.masked
    }
    return {unit: user for unit, user in users.items() if host.run(["getent", "passwd", user]).rc == UNKNOWN_KEY}


def found_units(found: Persistenced) -> list[str]:
    return [owner.unit for owner in found.owners] + [daemon.unit for daemon in found.host_daemons if daemon.unit]
