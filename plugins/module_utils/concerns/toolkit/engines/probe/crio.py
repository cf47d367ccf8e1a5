"""Reads CRI-O's files, and checks its runtimes as it does when it starts (pkg/config/config.go, 1.25 to 1.34).

`crio config` leaves that out: it looks for no program.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Iterator

from .....base.host import Host
from .....base.text import is_before
from .....base.toml_values import Table, setting, table_at, text_at
from ...catalog import CONMON, CRIO_RUNTIMES, MAX_FILES, RUNC, RUNTIME
from ...state import NO_CONTAINERS, NO_GPU, STOPS, EngineFault
from .launch import Files, Launch, Programs

CRUN_BY_DEFAULT = "1.31"
TYPES = ("", "oci", "vm", "pod")


@dataclass
class Settings:
    entries: dict[str, Table] = field(default_factory=dict)
    origins: dict[str, str] = field(default_factory=dict)  # a runtime -> the file whose entry counts
    default: str = ""
    default_origin: str = ""
    conmon: str = ""  # the old setting, which overrides every monitor_path


def load(host: Host, main: str, drop_ins: str) -> Files:
    """The main file, and every file below the directory of drop-ins, whatever its name."""
    files = Files()
    pending = [*filter(host.exists, [main]), *host.paths(drop_ins)]
    files.unreadable = main in host.unread or drop_ins in host.unread
    for __ in range(MAX_FILES):
        if not pending:
            break
        path = pending.pop(0)
        if host.is_directory(path):
            pending[:0] = host.paths(path)
        elif host.resolve(path) != "/dev/null" and not files.read(host, path):
            break
    return files


def settings(files: Files, launch: Launch) -> Settings:
    found = Settings()
    for path, config in files.configs.items():
        table = table_at(config, "crio", "runtime")
        for name, entry in table_at(table, "runtimes").items():  # a later entry replaces the whole of an earlier one
            found.entries[name], found.origins[name] = entry, path
        if setting(table, "default_runtime") is not None:
            found.default, found.default_origin = text_at(table, "default_runtime"), path
        if setting(table, CONMON) is not None:
            found.conmon = text_at(table, CONMON)
    found.conmon = launch.option("--conmon") or launch.variables.get("CONTAINER_CONMON") or found.conmon
    if default := launch.option("--default-runtime") or launch.variables.get("CONTAINER_DEFAULT_RUNTIME"):
        found.default, found.default_origin = default, launch.source
    return found


def _monitor(found: Settings, name: str, subject: str, programs: Programs) -> Iterator[EngineFault]:
    named = found.conmon or text_at(found.entries.get(name), "monitor_path")
    lack = programs.lack(named or CONMON)
    if not lack:
        return
    others = (text_at(entry, "monitor_path") for entry in found.entries.values())
    usable = next((each for each in others if each and not found.conmon and not programs.lack(each)), "")
    what = f"needs {named}, which" if named else f"has no monitor_path, and {CONMON}"
    remedy = f'Give it monitor_path = "{usable}".' if usable else f"Install {CONMON}, and name it in monitor_path."
    if name not in found.entries:
        remedy = f"Install {CONMON} in /usr/bin, or link it there."
    yield EngineFault(STOPS, f"{subject} {what} {lack}", "" if usable and name == RUNTIME else remedy, "monitor_path")


def _runtime(found: Settings, name: str, is_default: bool, programs: Programs, host: Host) -> Iterator[EngineFault]:
    """One runtime's faults. A bad default stops CRI-O. It drops any other, unless what that lacks is its monitor."""
    entry, file = found.entries.get(name, {}), found.origins.get(name)
    subject = f"the {name} runtime in {file}" if file else f"CRI-O's built-in {name} runtime"
    inherits = setting(entry, "inherit_default_runtime") is True
    kind, program = text_at(entry, "runtime_type"), text_at(entry, "runtime_path") or name
    effect, matters = STOPS if is_default else NO_GPU, is_default or name == RUNTIME
    if kind not in TYPES and not inherits:
        if matters:
            yield EngineFault(effect, f'{subject} has the unknown runtime_type "{kind}"', 'Make it "oci".')
        return
    if name == RUNTIME and inherits:
        detail = f"{subject} has inherit_default_runtime, so it runs the default runtime's program"
        yield EngineFault(NO_GPU, detail, "Take that setting out.")
    elif name == RUNTIME:
        # Where CRI-O has its own, toolkit.no_runc says whether the nvidia runtime finds them, and the role sees to it.
        own = (RUNC, "crun") if any(map(host.exists, CRIO_RUNTIMES)) else ()
        usable = NO_CONTAINERS if is_default and not programs.lack(program) else effect
        named = text_at(entry, "runtime_path")
        yield from (replace(each, setting="runtime_path") for each in programs.of_nvidia(str(file), named, usable, own))
    elif matters and not inherits:
        yield from programs.needed(effect, subject, program)
    if kind in ("", "oci") and (matters or inherits or not programs.lack(program)):
        yield from _monitor(found, name, subject, programs)


def faults(host: Host, found: Settings, launch: Launch, programs: Programs, version: str) -> Iterator[EngineFault]:
    if launch.option("--runtimes") or launch.variables.get("CONTAINER_RUNTIMES"):  # these add entries of their own
        return
    candidates = ("crun", RUNC) if not version else (RUNC,) if is_before(version, CRUN_BY_DEFAULT) else ("crun",)
    # In an image that does not say its version, the one that would work.
    built_in = min(candidates, key=lambda name: (name != found.default, name not in found.entries, programs.lack(name)))
    default = found.default or built_in
    if default not in (*found.entries, built_in):
        detail = f"{found.default_origin} makes {default} the default runtime, and none has that name"
        yield EngineFault(STOPS, detail, "" if default == RUNTIME else "Define that runtime, or correct the name.")
    names = list(found.entries)
    if built_in not in names and (version or default == built_in):
        names.append(built_in)
    for name in names:
        yield from _runtime(found, name, name == default, programs, host)
