"""How systemd starts an engine, and which files and programs the engine and its nvidia runtime then find."""

from __future__ import annotations

import dataclasses
import posixpath
import re
import stat
from dataclasses import dataclass
from typing import Iterator, Sequence

from .....base import toml_values
from .....base.frozen import field, frozen
from .....base.host import Host
from .....base.layout import OPERATOR_DIRECTORY, SYSTEM_PATH
from .....system.systemd.probe import commands
from .....system.systemd.probe.unit_files import Unit, Units
from ... import catalog
from ...state import NO_GPU, RISK, STOPS, EngineFault

MISSING, NOT_ON_PATH, NOT_EXECUTABLE = "does not exist", "is not on the engine's PATH", "is not executable"
LOW_LEVEL_RUNTIMES = ("runc", "crun", "docker-runc")
RELOAD = "and run `systemctl daemon-reload` while no GPU container runs"


@dataclass
class Files:
    """An engine's files in the order that it reads them, up to the first that it cannot."""

    configs: dict[str, toml_values.Table] = dataclasses.field(default_factory=dict)
    error: str = ""
    missing_import: str = ""
    unreadable: bool = False
    by_spelling: bool = False  # containerd 1.x tells two headers apart by how they are written

    def read(self, host: Host, path: str) -> bool:
        """Add a file. False if reading has to stop there."""
        data = host.read_bytes(path, catalog.MAX_SIZE + 1)
        if data is None or len(data) > catalog.MAX_SIZE:
            self.unreadable = True
            return False
        try:
            self.configs[path] = toml_values.load(data.decode("utf-8-sig", "replace"), self.by_spelling)
        except toml_values.TomlError as error:
            self.error = f"{path}, {error}"
        return not self.error


def is_missing(host: Host, path: str) -> bool:
    """Whether a file is known not to be there. An image does not show what a boot puts in /run."""
    made_at_boot = not host.live and path.startswith(("/run/", "/var/run/"))
    return not host.exists(path) and path not in host.unread and not made_at_boot


def matching(host: Host, pattern: str) -> list[str]:
    """The paths that a pattern with wildcards stands for."""
    paths = [""]
    for part in pattern.strip("/").split("/"):
        paths = [f"{parent}/{name}" for parent in paths for name in host.names(parent or "/", part)]
    return paths


def toolkit_program(host: Host, name: str) -> str:
    return host.which(name, (*SYSTEM_PATH, OPERATOR_DIRECTORY))


class Programs:
    """The programs within one engine's reach. `path` is the PATH that its unit sets."""

    def __init__(self, host: Host, engine_program: str, path: str = "") -> None:
        self._host = host
        beside = (posixpath.dirname(each) for each in (engine_program, host.resolve(engine_program)))
        own = [each for each in (*path.split(":"), *beside) if each.startswith("/")]
        self._directories = tuple(dict.fromkeys((*own, *SYSTEM_PATH, *catalog.OTHER_DIRECTORIES)))
        # A copy of a machine's files may have lost every mode.
        self._modes_count = self._has_mode(engine_program)
        self.toolkit = toolkit_program(host, catalog.RUNTIME_PROGRAM)

    def _has_mode(self, path: str) -> bool:
        found = self._host.stat(path)
        return found is not None and bool(found.st_mode & 0o111)

    def _lack_at(self, path: str) -> str:
        found = self._host.stat(path)
        if not found:
            return MISSING if is_missing(self._host, path) else ""
        runs = stat.S_ISREG(found.st_mode) and (self._has_mode(path) or not self._modes_count)
        return "" if runs else NOT_EXECUTABLE

    def lack(self, program: str) -> str:
        """Why a program, named or given by its path, cannot be run, or nothing if it can."""
        if "/" in program:
            return self._lack_at(posixpath.join("/", program))
        found = NOT_ON_PATH
        for directory in self._directories:
            lack = self._lack_at(f"{directory}/{program}")
            if not lack:
                return ""
            found = lack if lack == NOT_EXECUTABLE else found
        return found

    def lost(self, program: str) -> str:
        """The program, if it is not there and the toolkit is elsewhere, as after the GPU Operator's has gone."""
        return program if program and self.toolkit and self.lack(program) in (MISSING, NOT_ON_PATH) else ""

    def needed(self, effect: str, subject: str, program: str) -> Iterator[EngineFault]:
        """The fault, if `subject` cannot run that program."""
        if lack := self.lack(program):
            how = "Make it executable, or reinstall it" if lack == NOT_EXECUTABLE else "Install it, or correct its name"
            yield EngineFault(effect, f"{subject} needs {program}, which {lack}", f"{how}: {program}.")

    def _low_level(self, program: str, effect: str, built_in: Sequence[str]) -> Iterator[EngineFault]:
        by_operator = (program if "/" in program else self.toolkit).startswith(OPERATOR_DIRECTORY)
        file = catalog.OPERATOR_CONFIG if by_operator else catalog.CONFIG
        try:
            config = toml_values.load(self._host.read(file, catalog.MAX_SIZE))
        except toml_values.TomlError:  # toolkit.broken_config reports that
            return
        named = toml_values.setting(config, catalog.RUNTIME_PROGRAM, "runtimes")
        listed = toml_values.texts_at(config, catalog.RUNTIME_PROGRAM, "runtimes")
        candidates = listed if isinstance(named, list) else LOW_LEVEL_RUNTIMES
        if file in self._host.unread or any(each in built_in or not self.lack(each) for each in candidates):
            return
        source = f"that {file} lists" if isinstance(named, list) else "that it looks for"
        detail = f"{catalog.RUNTIME_PROGRAM} finds none of the low-level runtimes {source}: {', '.join(candidates)}"
        remedy = f"Install runc or crun, and have {catalog.RUNTIMES_OPTION} in {file} name it."
        # The role may be about to set that option.
        yield EngineFault(effect, detail, remedy, blocks_role=False)

    def of_nvidia(
        self, file: str, program: str, effect: str = NO_GPU, built_in: Sequence[str] = ()
    ) -> Iterator[EngineFault]:
        """The faults of the nvidia runtime's program. `built_in` are low-level runtimes that need no looking for."""
        subject = f"the {catalog.RUNTIME} runtime in {file}"
        if not self.toolkit:  # the doctor says so first, and the role installs it
            return
        if not program:
            yield EngineFault(effect, f"{subject} names no program")
        elif self.lost(program):
            yield EngineFault(effect, f"{subject} needs {program}, which {self.lack(program)}")
        elif self.lack(program):
            yield from self.needed(effect, subject, program)
        elif posixpath.basename(program) in LOW_LEVEL_RUNTIMES:
            detail = f"{subject} runs {program}, which gives a container no GPU unless it asks for a CDI device"
            yield EngineFault(RISK, detail, f"Name {self.toolkit} there.", blocks_role=False)
        else:
            yield from self._low_level(program, effect, built_in)


def shim_of(runtime_type: str) -> str:
    """The program behind a runtime's type, as containerd derives it. Empty for a malformed type."""
    parts = runtime_type.split(".")
    if runtime_type.startswith("/"):
        return runtime_type
    return f"containerd-shim-{parts[-2]}-{parts[-1]}" if len(parts) > 1 and parts[0] and "/" not in runtime_type else ""


@frozen
class Launch:
    argv: tuple[str, ...] = ()
    variables: dict[str, str] = field(default_factory=dict)
    source: str = ""  # the files that the command line comes from
    partial: bool = False  # it may have more options, from a file that cannot be read or that the start writes

    def option(self, *names: str) -> str:
        return "".join(commands.option_values(self.argv, *names)[-1:])

    def programs(self, host: Host, engine_program: str) -> Programs:
        return Programs(host, engine_program, self.variables.get("PATH", ""))


def launch_of(host: Host, units: Units, unit_name: str, name: str) -> Launch:
    if not unit_name:
        return Launch()
    unit = units.get(unit_name)
    command = next((each for each in commands.of_unit(host, unit) if each.program == catalog.KINDS[name].program), None)
    source = (command and command.script) or unit.origins.get("ExecStart", unit.file)
    named, partial = list(commands.environment_files(host, unit)), False
    if "$" in unit.value("ExecStart"):
        files = list(filter(host.exists, named))
        unread = (each for each in named if host.read_bytes(each, 1) is None)
        partial = any(each in host.unread or each.startswith(("/run/", "/var/run/")) for each in unread)
        source += f" (with variables from {' and '.join(files) or 'the unit'})"
    return Launch(command.argv if command else (), commands.variables_of(host, unit), source, partial)


def faults(unit: Unit, programs: Programs) -> Iterator[EngineFault]:
    """What systemd itself refuses."""
    starts, file = unit.settings.get("ExecStart", []), unit.origins.get("ExecStart", unit.file)
    if len(starts) > 1 and unit.value("Type") != "oneshot":
        detail = f"{file} gives {unit.name} a second ExecStart=, which systemd refuses"
        yield EngineFault(STOPS, detail, f"Put an empty `ExecStart=` before it, {RELOAD}.")
    for start in starts[-1:]:
        if program := re.match(r"[-@:+!]*(/[^\s%$\"'\\]+)(?:\s|$)", start):
            yield from programs.needed(STOPS, f"ExecStart= in {file}", program[1])
