"""Reads Slurm's configuration files by the rules of its own parser, and finds the devices that gres.conf names."""

from __future__ import annotations

import errno
import math
import posixpath
import re
from dataclasses import replace
from functools import cached_property
from itertools import product
from typing import Iterator, Sequence

from ...base.frozen import frozen
from ...base.host import Host
from ...base.setting import UNPARSED, Setting
from ...concerns.gres.state import DETECTED, SHORT
from . import gres_rules

# gres.conf is read from the directory of slurm.conf.
SLURM_DIRECTORIES = ("/etc/slurm", "/etc/slurm-llnl", "/opt/slurm/etc", "/usr/local/etc")
GRES_CONFIGS = tuple(f"{each}/gres.conf" for each in SLURM_DIRECTORIES)
MAX_SIZE = 4 * 1024 * 1024
# A configless slurmd links this to the files that it got from the controller, and reads no others.
CONFIGLESS = "/run/slurm/conf/gres.conf"
MAX_FILES = 64
# All that the host lists of one reading may expand to, in characters.
MAX_EXPANDED = 32 * 1024 * 1024
SPACE = " \t\r\n\v\f"
INCLUDE = re.compile(r"include\s+(\S+)\s*$", re.IGNORECASE | re.ASCII)
PAIR = re.compile(r'\s*([\w.]+)\s*[-*+/]?=\s*(?:"([^"]*)"|(\S+))(?!\S)', re.ASCII)
LIST_ITEM = re.compile(r"(?:[^\s,\[]|\[[^\[\]]*\])+")
BRACKETS = re.compile(r"\[([^\[\]]*)\]")
SPAN = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")
DEVICE = re.compile(r"/dev/nvidia(?:-caps/nvidia-cap)?[0-9]+")


class TooLargeError(Exception):
    pass


@frozen
class Line:
    file: str
    number: int
    pairs: tuple[tuple[str, str], ...] | None  # keys in lower case. None if Slurm cannot parse the line


def joined_lines(text: str) -> Iterator[tuple[int, str]]:
    """Each line with its number, without comments and escapes, and with its continuations."""
    pieces: list[str] = []
    for number, line in enumerate([*text.split("\n"), ""], 1):
        bare = re.sub(r"(\\.)|#.*", lambda found: found[1] or "", line).rstrip(SPACE)
        continues = (len(bare) - len(bare.rstrip("\\"))) % 2 == 1
        pieces.append(bare[:-1] if continues else bare)
        if not continues:
            yield number + 1 - len(pieces), re.sub(r"\\(.)", r"\1", "".join(pieces))
            pieces = []


def _pairs(line: str) -> tuple[tuple[str, str], ...] | None:
    pairs, position = [], 0
    while found := PAIR.match(line, position):
        pairs.append((found[1].lower(), found[3] or found[2]))
        position = found.end()
    return None if line[position:].strip(SPACE) else tuple(pairs)


class Reader:
    """The files of one Slurm installation, whose relative Include lines all start from `directory`."""

    def __init__(self, host: Host, directory: str) -> None:
        self._host, self._directory = host, directory
        self._room = MAX_EXPANDED

    def lines(self, file: str, seen: set[str] | None = None, cluster: str = "%c") -> Iterator[Line]:
        """A file's lines, with those of included files in place. In a name, %c is the ClusterName given before."""
        seen = set() if seen is None else seen
        seen.add(file)
        data = self._host.read_bytes(file, MAX_SIZE + 1) or b""
        if len(data) > MAX_SIZE or len(seen) > MAX_FILES:
            raise TooLargeError
        # Not `Host.read`, which drops a byte-order mark that Slurm stumbles over.
        for number, line in joined_lines(data.decode(errors="replace")):
            included = INCLUDE.match(line)
            other = posixpath.join(self._directory, included[1].replace("%c", cluster)) if included else ""
            if not included:
                pairs = _pairs(line)
                cluster = dict(pairs or ()).get("clustername", "").lower() or cluster
                yield Line(file, number, pairs)
            elif not self._host.exists(other) and other not in self._host.unread and "*" not in other:
                yield Line(file, number, None)
            elif other not in seen:
                yield from self.lines(other, seen, cluster)

    def _spend(self, amount: int) -> None:
        self._room -= amount
        if self._room < 0:
            raise TooLargeError

    def _numbers(self, spans: str) -> list[str]:
        """The numbers in spans such as 01-03,7. The first number of a span gives the width."""
        numbers: list[str] = []
        for span in filter(None, map(SPAN.fullmatch, spans.split(","))):
            values = range(int(span[1]), int(span[2] or span[1]) + 1)
            self._spend(len(values) * 16)
            numbers += [str(each).zfill(len(span[1])) for each in values]
        return numbers

    def expanded(self, host_list: str) -> list[str]:
        """The names in a list such as rack[1-2]n[01-04],login. Slurm lists device files in the same way."""
        names: list[str] = []
        for item in LIST_ITEM.findall(host_list):
            pieces = enumerate(BRACKETS.split(item))
            choices = [self._numbers(piece) if index % 2 else [piece] for index, piece in pieces]
            self._spend(math.prod(map(len, choices)) * len(item))
            names += map("".join, product(*choices))
        return names

    @cached_property
    def _nodes(self) -> list[Line]:
        """slurm.conf's node lines, each with what a NodeName=DEFAULT before it has set."""
        defaults: dict[str, str] = {}
        found = []
        for line in self.lines(f"{self._directory}/slurm.conf"):
            if line.pairs and line.pairs[0][0] == "nodename":
                if line.pairs[0][1].upper() == "DEFAULT":
                    defaults.update(line.pairs)
                else:
                    found.append(replace(line, pairs=tuple({**defaults, **dict(line.pairs)}.items())))
        return found

    @cached_property
    def node(self) -> tuple[str, Line | None]:
        """This machine's NodeName and its line. slurmd tries its short host name, its full one, and then localhost."""
        full = self._host.read("/proc/sys/kernel/hostname").strip()
        wanted = (full.partition(".")[0], full, "localhost")
        found: dict[str, tuple[str, Line]] = {}
        for line in self._nodes:
            given = dict(line.pairs or ())
            names = self.expanded(given["nodename"])
            hosts = self.expanded(given["nodehostname"]) if "nodehostname" in given else names
            for host_name, name in zip(hosts, names):
                if host_name in wanted:
                    found.setdefault(host_name, (name, line))
        return next((found[each] for each in wanted if each in found), (wanted[0], None))


def _why_unparsed(pairs: tuple[tuple[str, str], ...] | None) -> str | None:
    """Why Slurm refuses a line. None for AutoDetect= alone, or NodeName= or Name= and then the keys of a record."""
    keys = [key for key, __ in pairs or ()]
    if pairs is not None and set(keys) <= {"autodetect"}:
        return None
    if not keys or keys[0] not in ("nodename", "name") or "nodename" in keys[1:]:
        return ""
    unknown = [key for key in keys[1:] if key not in gres_rules.KEYS]
    return f"it has the unknown key {unknown[0][:40]}" if unknown else None


def _against_slurm_conf(reader: Reader, records: Sequence[gres_rules.Record], detects: bool) -> Iterator[Setting]:
    line = reader.node[1]
    declared = gres_rules.declared_gpus(dict(line.pairs or ()).get("gres", "")) if line else {}
    if not line or not declared:
        return
    if detects:
        yield Setting(line.file, line.number, DETECTED, str(sum(declared.values())))
    elif not any("countonly" in each.given.get("flags", "").lower() for each in records):
        yield from (Setting(line.file, line.number, SHORT, each) for each in gres_rules.shortfalls(declared, records))


def _settings(reader: Reader, file: str) -> Iterator[Setting]:
    records, detection = [], {}
    for line in reader.lines(file):
        if (why := _why_unparsed(line.pairs)) is not None:
            yield Setting(line.file, line.number, UNPARSED, why)
            continue
        given = dict(line.pairs or ())
        if "nodename" in given and reader.node[0] not in reader.expanded(given["nodename"]):
            continue
        if "autodetect" in given and ("nodename" in given or "name" not in given):
            detection["nodename" in given] = given["autodetect"].lower()
        if "name" in given:
            files, multiple = (reader.expanded(given.get(key, "")) for key in ("file", "multiplefiles"))
            files = files or reader.expanded(given.get("files", ""))
            records.append(gres_rules.Record(line.file, line.number, given, files, multiple))
    for record in records:
        for key, paths in (("File", record.files), ("MultipleFiles", record.multiple_files)):
            yield from (Setting(record.file, record.line, key, path) for path in filter(DEVICE.fullmatch, paths))
    yield from (Setting(each.file, each.line, UNPARSED, why) for each, why in gres_rules.refusals(records))
    # The node's own AutoDetect beats the file's.
    yield from _against_slurm_conf(reader, records, detection.get(True, detection.get(False, "off")) != "off")


def gres_files(host: Host) -> tuple[Setting, ...]:
    """NVIDIA's device files that gres.conf gives this node, what slurmd refuses, and what slurm.conf expects."""
    file = next(filter(host.exists, (CONFIGLESS, *GRES_CONFIGS)), "")
    if not file or not host.live:
        return ()
    found: dict[str, Setting] = {}
    try:
        for setting in _settings(Reader(host, posixpath.dirname(file)), file):
            found.setdefault(setting.value, setting)
    except TooLargeError:
        host.unread[file] = OSError(errno.EFBIG, "it includes or lists too much to be judged")
        return ()
    return tuple(found.values())


def _names_memlock(limits: str) -> bool:
    return limits == "ALL" or not {"MEMLOCK", "RLIMIT_MEMLOCK"}.isdisjoint(re.split(r"[,\s]+", limits))


def propagation(host: Host) -> Setting | None:
    """The setting by which a job gets its submitter's limit on locked memory, after Slurm's parse_rlimits()."""
    directories = (posixpath.dirname(CONFIGLESS), *SLURM_DIRECTORIES)
    directory = next((each for each in directories if host.exists(f"{each}/slurm.conf")), "")
    if not directory:
        return None
    file = f"{directory}/slurm.conf"
    try:
        lines = list(Reader(host, directory).lines(file))
    except TooLargeError:
        host.unread[file] = OSError(errno.EFBIG, "it includes too much to be judged")
        return None
    given = {key: (line, value) for line in lines for key, value in line.pairs or ()}
    for key, propagates in (("PropagateResourceLimitsExcept", False), ("PropagateResourceLimits", True)):
        if key.lower() in given:
            line, value = given[key.lower()]
            return Setting(line.file, line.number, key, value) if _names_memlock(value) == propagates else None
    return Setting(file, 0, "PropagateResourceLimits", "ALL, by default")
