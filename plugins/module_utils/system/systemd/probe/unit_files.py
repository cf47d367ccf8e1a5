"""systemd's units, read from their files, so that an image tells as much as a running machine.

The tests hold the syntax, and the services that are refused, to systemd itself.
"""

from __future__ import annotations

import posixpath
import re
from dataclasses import dataclass, field
from typing import Iterator, Mapping, Sequence

from ....base.host import Host
from ....base.layout import MANAGED_MARK

# The keys that the probes read from [Unit]. systemd ignores them in any other section, and any other key there.
UNIT_KEYS = re.compile(
    r"Wants|Requires|Requisite|BindsTo|Upholds|PartOf|Conflicts|After|Before|DefaultDependencies|Description"
    r"|StopWhenUnneeded|SuccessAction|StartLimit\w+|(?:Condition|Assert)\w+"
)
TYPE_SECTIONS = ("[Service]", "[Socket]", "[Timer]", "[Path]", "[Mount]")
SERVICE_TYPES = ("simple", "exec", "forking", "oneshot", "dbus", "notify", "notify-reload", "idle")
# Unlike in a shell, a backslash also escapes inside single quotes.
WORD = re.compile(r"""(?:\\.|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[^\s"'\\])+""")

# Highest precedence first (systemd.unit(5)). Transient units do not outlive a reboot and are left out.
SEARCH_PATH = (
    "/etc/systemd/system",
    "/run/systemd/system",
    "/run/systemd/generator",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
    "/run/systemd/generator.late",
)
PULLS = ("Wants", "Requires", "BindsTo", "Upholds")
DEPENDENCIES = (*PULLS, "After", "Before")
LINK_DIRECTORIES = (".wants", ".requires", ".upholds")
TRIGGERS = (".timer", ".path")
BOOT_TARGETS = ("default.target", "multi-user.target")
MAX_UNIT_SIZE = 1024 * 1024


def _lines(text: str) -> Iterator[str]:
    """The lines, joined and without comments. Only a backslash that is a line's last character continues it."""
    begun = ""
    for line in re.split(r"\r\n|[\r\n]", text):
        if line.lstrip().startswith(("#", ";")):
            continue
        if (len(line) - len(line.rstrip("\\"))) % 2:
            begun += f"{line[:-1].lstrip()} "
        else:
            yield (begun + line.lstrip()).strip()
            begun = ""
    yield begun.strip()


def _belongs(key: str, section: str) -> bool:
    if key.startswith(("X-", "StartLimit")):
        return section == "[Unit]" or section in TYPE_SECTIONS
    return section == "[Unit]" if UNIT_KEYS.fullmatch(key) else section in TYPE_SECTIONS


def effective_settings(text: str) -> Iterator[tuple[str, str]]:
    """The keys and values that count. A line before the first section does not, nor one after a broken header."""
    section = ""
    for line in _lines(text):
        key, found, value = (each.strip() for each in line.partition("="))
        if line.startswith("["):
            if not line.endswith("]"):
                return
            section = line
        elif found and _belongs(key, section) and (key != "Type" or value in SERVICE_TYPES or section != "[Service]"):
            yield key, value


def _commands(lines: Sequence[str]) -> int:
    """How many commands the lines hold. One with an open quotation is dropped."""
    closed = (line for line in lines if not re.search("[\"']", WORD.sub("", line)))
    return sum(1 + WORD.findall(line)[:-1].count(";") for line in closed)


def service_refusal(settings: Mapping[str, Sequence[str]]) -> str:
    """Why systemd does not load a service with these settings, after service_verify() in its src/core/service.c."""
    starts = _commands(settings.get("ExecStart", ()))
    kind, restart = ("".join(settings.get(key, ())[-1:]) for key in ("Type", "Restart"))
    is_oneshot = kind == "oneshot" or not (kind or starts)
    if not starts and not (is_oneshot and (settings.get("ExecStop") or settings.get("SuccessAction"))):
        return "it has no ExecStart= that can be parsed"
    if starts > 1 and not is_oneshot:
        return "it has more than one ExecStart=; a drop-in needs an empty ExecStart= before its own"
    if is_oneshot and restart in ("always", "on-success"):
        return f"Type=oneshot does not go with Restart={restart}"
    return ""


def assignments(text: str) -> Iterator[tuple[str, str]]:
    """Keys and values outside [Install], which has no effect until a unit is enabled."""
    lines = (line.strip() for line in text.splitlines())
    joined = "\n".join(line for line in lines if not line.startswith(("#", ";"))).replace("\\\n", " ")
    section = ""
    for line in joined.splitlines():
        if line.startswith("["):
            section = line
        elif "=" in line and section != "[Install]":
            key, __, value = line.partition("=")
            yield key.strip(), value.strip()


def _families(name: str) -> list[str]:
    """The further names whose drop-ins a unit takes: a-b-.service, a-.service and service for a-b-c.service."""
    stem, __, kind = name.rpartition(".")
    dashes = [found.end() for found in re.finditer("-", stem.partition("@")[0])]
    return [*(f"{stem[:end]}.{kind}" for end in reversed(dashes)), kind]


@dataclass
class Unit:
    """A unit with its drop-ins applied, except ours: those are kept apart in `own`."""

    name: str
    file: str = ""
    masked: bool = False
    settings: dict[str, list[str]] = field(default_factory=dict)
    own: dict[str, str] = field(default_factory=dict)
    origins: dict[str, str] = field(default_factory=dict)  # key -> the file that set it last

    def apply(self, text: str, path: str = "") -> None:
        if text.startswith(MANAGED_MARK):
            self.own.update(assignments(text))
            return
        for key, value in effective_settings(text):
            self.origins[key] = path
            if value:
                self.settings.setdefault(key, []).append(value)
            elif key not in DEPENDENCIES:  # these cannot be reset
                self.settings[key] = []

    def value(self, key: str) -> str:
        return (self.settings.get(key) or [""])[-1]

    def flag(self, key: str, default: bool = False) -> bool:
        return self.value(key).lower() in ("1", "yes", "y", "true", "t", "on") if self.value(key) else default

    def words(self, key: str) -> list[str]:
        return " ".join(self.settings.get(key, ())).split()


class Units:
    def __init__(self, host: Host, ours_apart: bool = True) -> None:
        self._host, self._ours_apart = host, ours_apart
        self._loaded: dict[str, Unit] = {}
        self._pulled: dict[str, list[str]] = {}
        self._entries: dict[str, list[str]] = {}
        for directory in dict.fromkeys(map(host.resolve, SEARCH_PATH)):
            for name in host.names(directory):
                self._entries.setdefault(name, []).append(f"{directory}/{name}")
        self._canonical = {name: self._aliased(name) for name in self._entries}
        self._aliases: dict[str, list[str]] = {}
        for alias, name in self._canonical.items():
            self._aliases.setdefault(name, []).append(alias)

    def with_drop_in(self, file_name: str) -> list[str]:
        directories = ((name, paths[0]) for name, paths in self._entries.items() if name.endswith(".d"))
        return sorted(name[:-2] for name, path in directories if self._host.exists(f"{path}/{file_name}"))

    def canonical(self, name: str) -> str:
        """The unit that an alias stands for."""
        return self._canonical.get(name, name)

    def _aliased(self, name: str) -> str:
        path = self._entries[name][0]
        target = posixpath.basename(self._host.resolve(path)) if self._host.readlink(path) else name
        return target if target in self._entries and "@." not in target else name

    def get(self, name: str) -> Unit:
        if name not in self._loaded:
            self._loaded[name] = self._load(name)
        return self._loaded[name]

    def _read(self, path: str) -> str:
        text = self._host.read(path, MAX_UNIT_SIZE)
        return text if self._ours_apart else text.replace(MANAGED_MARK, "#", 1)

    def _load(self, name: str) -> Unit:
        unit, names = Unit(name), dict.fromkeys((name, re.sub(r"@.+\.", "@.", name)))
        for path in (path for each in names for path in self._entries.get(each, ())):
            text = self._read(path)
            if not text:  # a link to /dev/null, or an empty file
                unit.masked = unit.masked or self._host.readlink(path) in ("", "/dev/null")
                continue
            unit.apply(text, path)
            if not text.startswith(MANAGED_MARK):
                unit.file = path
                break
        drop_ins: dict[str, str] = {}
        owners = (*names, *self._aliases.get(name, ()), *_families(name))
        for directory in (path for each in owners for path in self._entries.get(f"{each}.d", ())):
            for file_name in self._host.names(directory, "*.conf"):
                drop_ins.setdefault(file_name, f"{directory}/{file_name}")
        for file_name in sorted(drop_ins):
            unit.apply(self._read(drop_ins[file_name]), drop_ins[file_name])
        return unit

    def pulled_in_by(self, name: str) -> list[str]:
        if name not in self._pulled:
            self._pulled[name] = self._pulls(name)
        return self._pulled[name]

    def _pulls(self, name: str) -> list[str]:
        unit = self.get(name)
        folders = (each + suffix for each in self._aliases.get(name, [name]) for suffix in LINK_DIRECTORIES)
        directories = (path for folder in folders for path in self._entries.get(folder, ()))
        pulled = [linked for directory in directories for linked in self._host.names(directory)]
        pulled += [word for key in PULLS for word in unit.words(key)]
        stem, kind = posixpath.splitext(name)
        if kind in TRIGGERS:
            pulled.append(unit.value("Unit") or f"{stem}.service")
        return [self.canonical(each) for each in pulled]

    def started_at_boot(self, triggered: bool = True) -> set[str]:
        """The units that a boot starts, with or without what only a timer or a path unit starts."""
        started: set[str] = set()
        pending = [self.canonical(name) for name in BOOT_TARGETS]
        while pending:
            name = pending.pop()
            if name not in started and not self.get(name).masked:
                started.add(name)
                pending.extend(self.pulled_in_by(name) if triggered or not name.endswith(TRIGGERS) else ())
        return started

    def triggered(self) -> set[str]:
        return {unit for name in self.started_at_boot() if name.endswith(TRIGGERS) for unit in self.pulled_in_by(name)}

    def ordering(self, names: set[str]) -> dict[str, tuple[str, ...]]:
        """Unit -> what starts before it, with the implicit order of systemd.service(5) and systemd.target(5)."""
        after: dict[str, set[str]] = {name: set() for name in names}
        with_defaults = {name for name in names if self.get(name).flag("DefaultDependencies", default=True)}
        for name in names:
            after[name].update(map(self.canonical, self.get(name).words("After")))
            for later in map(self.canonical, self.get(name).words("Before")):
                after.setdefault(later, set()).add(name)
            if name in with_defaults and name.endswith(".service"):
                after[name].add("basic.target")
            if name in with_defaults and name.endswith((".service", ".socket", *TRIGGERS)):
                after[name].add("sysinit.target")
        for target in (name for name in with_defaults if name.endswith(".target")):
            pulled = with_defaults.intersection(self.pulled_in_by(target))
            after[target].update(name for name in pulled if target not in after[name])
        return {name: tuple(sorted(earlier)) for name, earlier in sorted(after.items()) if earlier}
