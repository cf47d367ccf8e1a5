"""Checks daemon.json with dockerd's command line, as moby's daemon/config/config.go and daemon/runtime_unix.go do."""

from __future__ import annotations

import json
import re
from typing import Any, Iterator

from .....base.text import is_before
from .....base.toml_values import Table, setting, table_at, text_at
from .....system.systemd.probe.commands import option_values
from ...catalog import RUNC, RUNC_V2, RUNTIME
from ...state import NO_CONTAINERS, NO_GPU, RISK, STOPS, EngineFault
from .. import dockerd
from .launch import RELOAD, Launch, Programs, shim_of

KINDS_OF_VALUE = (
    (dockerd.OBJECTS, dict, "an object"),
    (dockerd.LISTS, list, "a list"),
    (dockerd.SWITCHES, bool, "true or false, without quotes"),
    (dockerd.NUMBERS, int, "a whole number, without quotes"),
    (dockerd.TEXTS, str, "a string"),
)
# Key -> what each of its members is.
MEMBERS = {"log-opts": (str, "a string"), "features": (bool, "true or false"), "runtimes": (dict, "an object")}


def _keys(config: Table) -> Iterator[tuple[str, str]]:
    """Each key that dockerd looks up among its options, with the top-level key that holds it."""
    for key, value in config.items():
        inner = value if isinstance(value, dict) and key not in dockerd.OBJECTS else (key,)
        yield from ((each, key) for each in inner)


def _is_known(key: str, version: str) -> bool:
    removed = key in dockerd.REMOVED and bool(version) and not is_before(version, dockerd.REMOVED[key])
    return key in dockerd.KEYS and not removed and not is_before(version, dockerd.SINCE.get(key, "0"))


def _unknown_keys(file: str, config: Table, version: str) -> Iterator[EngineFault]:
    in_range = is_before(version, dockerd.FIRST_UNKNOWN) and not is_before(version, dockerd.OLDEST_KNOWN)
    for key, outer in _keys(config):
        if _is_known(key, version):
            continue
        where = f"{file} has {json.dumps(key)}" + (f" under {json.dumps(outer)}" if outer != key else "")
        remedy = 'Rename it to "data-root".' if key == "graph" else "Correct its name or its place, or take it out."
        # A release that is not known may have new keys, though none of these forms.
        never_valid = not re.fullmatch("[a-z0-9-]+", key) or RUNTIME in (key, outer)
        if in_range or key in dockerd.KEYS or (never_valid and not version):
            yield EngineFault(STOPS, f"{where}, which is no option of this dockerd", remedy, outer)
        else:
            yield EngineFault(RISK, f"{where}, which this dockerd may not know", remedy, outer, blocks_role=False)


def _wrong_values(file: str, config: Table) -> Iterator[EngineFault]:
    def wrong(key: str, name: str, expected: str) -> EngineFault:
        return EngineFault(STOPS, f"in {file}, {name} is not {expected}", "Correct that value.", key)

    for key, value in config.items():
        for keys, kind, expected in KINDS_OF_VALUE:
            # pylint: disable-next=unidiomatic-typecheck  # to isinstance, true is a number
            if key in keys and value is not None and type(value) is not kind:
                yield wrong(key, key, expected)
    for key, (member, expected) in MEMBERS.items():
        for name, value in table_at(config, key).items():
            if value is not None and not isinstance(value, member):
                yield wrong(key, f"{key}.{name}", expected)
    for name, entry in table_at(config, "runtimes").items():
        if not isinstance(setting(entry, "runtimeArgs") or [], list):
            yield wrong("runtimes", f"runtimes.{name}.runtimeArgs", "a list")


def _flag_keys(launch: Launch) -> dict[str, str]:
    """The key in the file -> the option, for each option on the command line."""
    found = {}
    for word in launch.argv[1:]:
        if word.startswith("-"):
            option = word.partition("=")[0] if word.startswith("--") else word[:2]
            name = dockerd.SHORT_OPTIONS.get(option.lstrip("-"), option.lstrip("-"))
            found[dockerd.PLURALS.get(name, name)] = option
    return found


def with_options(file: str, config: Table, launch: Launch, version: str) -> Iterator[EngineFault]:
    """What dockerd refuses in the file beside its command line."""
    flags = _flag_keys(launch)
    for key, outer in _keys(config):
        if key in flags and (key != "runtimes" or is_before(version, dockerd.MERGES_RUNTIMES)):
            both = f'{file} has "{key}", and {launch.source} starts dockerd with {flags[key]}'
            remedy = f'Take "{key}" out of the file. Or take {flags[key]} away, {RELOAD}.'
            yield EngineFault(STOPS, f"{both}: it refuses both at once", remedy, outer)


def when_read(file: str, config: Table, version: str) -> list[EngineFault]:
    """What dockerd refuses in the file by itself."""
    return [*_unknown_keys(file, config, version), *_wrong_values(file, config)]


def encoding(file: str, data: bytes, version: str) -> Iterator[EngineFault]:
    if is_before(version, dockerd.VALIDATES) and not data.lstrip().startswith(b"{"):
        what = "starts with a byte order mark" if data.strip() else "is blank"
        remedy = "Save it as plain UTF-8, with at least `{}` in it."
        yield EngineFault(STOPS, f"{file} {what}, which dockerd {version} cannot read", remedy, blocks_role=False)


def _flag_runtimes(launch: Launch) -> dict[str, str]:
    pairs = (each.partition("=") for each in option_values(launch.argv, "--add-runtime"))
    return {name.strip().lower(): path.strip() for name, __, path in pairs}


def _entry_problem(name: str, entry: Any, version: str) -> str:
    path, kind = setting(entry, "path"), setting(entry, "runtimeType")
    if name == RUNC:
        return "has a reserved name"
    if not version or is_before(version, dockerd.CHECKS_RUNTIME_ENTRIES):
        return ""
    if bool(path) == bool(kind):
        return "must have either a path or a runtimeType" if path or name != RUNTIME else ""
    unfit = "options" if path else "runtimeArgs"
    return f"cannot have {unfit} beside its {'path' if path else 'runtimeType'}" if setting(entry, unfit) else ""


def _default_runtime(file: str, config: Table, launch: Launch, version: str) -> Iterator[EngineFault]:
    in_file, flags = text_at(config, "default-runtime"), _flag_runtimes(launch)
    default, old = in_file or launch.option("--default-runtime") or RUNC, is_before(version, dockerd.VALIDATES)
    if default in (*dockerd.BUILT_IN_RUNTIMES, *table_at(config, "runtimes")) or (shim_of(default) and not old):
        return
    if default not in flags and not launch.partial:
        detail = f"{file if in_file else launch.source} makes {default} the default runtime, and none has that name"
        remedy = "" if default == RUNTIME else f'Define it under "runtimes" in {file}, or name another default.'
        yield EngineFault(STOPS, detail, remedy, "default-runtime")
    elif default in flags and in_file and old:
        detail = f"{file} makes {default} the default runtime, and dockerd {version} looks for it only in that file"
        yield EngineFault(STOPS, detail, f'Define it under "runtimes" in {file}.', "runtimes")


def _nvidia(file: str, config: Table, launch: Launch, programs: Programs, version: str) -> Iterator[EngineFault]:
    entries, flags = table_at(config, "runtimes"), _flag_runtimes(launch)
    is_default = RUNTIME in (config.get("default-runtime"), launch.option("--default-runtime"))
    effect = NO_CONTAINERS if is_default else NO_GPU
    if RUNTIME in entries and RUNTIME in flags and not version:
        detail = (
            f"{file} and {launch.source} both define the {RUNTIME} runtime. Docker before {dockerd.MERGES_RUNTIMES} "
            "refuses that, a later one ignores the option, and this one's version is not known"
        )
        yield EngineFault(RISK, detail, f"Take --add-runtime away, {RELOAD}.", blocks_role=False)
    if RUNTIME in entries and (shim := shim_of(text_at(entries[RUNTIME], "runtimeType"))):
        yield from programs.needed(effect, f"the {RUNTIME} runtime in {file}", shim)
    elif RUNTIME in entries:
        path = text_at(entries[RUNTIME], "path")
        stops = not path and bool(version) and not is_before(version, dockerd.CHECKS_RUNTIME_ENTRIES)
        yield from programs.of_nvidia(file, path, STOPS if stops else effect)
    elif RUNTIME in flags and programs.lost(flags[RUNTIME]):  # the role edits no unit
        yield from programs.needed(effect, f"--add-runtime in {launch.source}", flags[RUNTIME])
    elif RUNTIME in flags:
        yield from programs.of_nvidia(launch.source, flags[RUNTIME], effect)


def when_started(file: str, config: Table, launch: Launch, programs: Programs, version: str) -> Iterator[EngineFault]:
    """The faults that `dockerd --validate` misses, in some releases or in all."""
    entries = table_at(config, "runtimes")
    for name, entry in entries.items():
        if problem := _entry_problem(name, entry, version):
            yield EngineFault(STOPS, f"the runtime {name} in {file} {problem}", "Correct that entry.", "runtimes")
    yield from _default_runtime(file, config, launch, version)
    options = config.get("exec-opts")
    for name, __, value in (str(each).partition("=") for each in (options if isinstance(options, list) else ())):
        if name.strip().lower() == "native.cgroupdriver" and value.strip() not in dockerd.CGROUP_DRIVERS:
            detail = f"{file} names the cgroup driver {value}, which dockerd does not have"
            yield EngineFault(STOPS, detail, "Name systemd or cgroupfs.", "exec-opts")
    yield from _nvidia(file, config, launch, programs, version)
    if RUNTIME in (*entries, *_flag_runtimes(launch)) and not is_before(version, dockerd.OLDEST_KNOWN):
        yield from programs.needed(NO_CONTAINERS, "Docker", shim_of(RUNC_V2))
        default = text_at(config, "default-runtime") or launch.option("--default-runtime") or RUNC
        program = RUNC if default == RUNC else text_at(entries.get(default), "path")
        if program and default != RUNTIME:
            yield from programs.needed(NO_CONTAINERS, f"Docker's default runtime, {default},", program)
