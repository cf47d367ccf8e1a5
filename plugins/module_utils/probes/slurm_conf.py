"""Reads Slurm's configuration files by the rules of its own parser, and finds the devices that gres.conf names."""

from __future__ import annotations

import errno
import math
import posixpath
import re
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Iterator

from ..catalog.slurm import GRES_CONFIGS, MAX_SIZE
from ..host import Host
from ..state.setup import UNPARSED, Setting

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
FILE_KEYS = {"file": "File", "files": "File", "multiplefiles": "MultipleFiles"}


class TooLargeError(Exception):
    pass


@dataclass(frozen=True)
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

    def lines(self, file: str, seen: set[str] | None = None) -> Iterator[Line]:
        """With those of the included files in their places."""
        seen = set() if seen is None else seen
        seen.add(file)
        data = self._host.read_bytes(file, MAX_SIZE + 1) or b""
        if len(data) > MAX_SIZE or len(seen) > MAX_FILES:
            raise TooLargeError
        # Not `Host.read`, which drops a byte-order mark that Slurm stumbles over.
        for number, line in joined_lines(data.decode(errors="replace")):
            included = INCLUDE.match(line)
            other = posixpath.join(self._directory, included[1]) if included else ""
            if not included:
                yield Line(file, number, _pairs(line))
            elif not self._host.exists(other) and other not in self._host.unread and "*" not in other:
                yield Line(file, number, None)
            elif other not in seen:
                yield from self.lines(other, seen)

    def _spend(self, amount: int) -> None:
        self._room -= amount
        if self._room < 0:
            raise TooLargeError

    def _numbers(self, spans: str) -> list[str]:
        """From 01-03,7. The first number of a span gives the width."""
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
    def node_name(self) -> str:
        """This machine's NodeName, which is its short host name unless slurm.conf pairs that with another."""
        host_name = self._host.read("/proc/sys/kernel/hostname").strip().partition(".")[0]
        for line in self.lines(f"{self._directory}/slurm.conf"):
            given = dict(line.pairs or ())
            hosts = self.expanded(given.get("nodehostname", ""))
            if host_name in hosts:
                return dict(zip(hosts, self.expanded(given.get("nodename", "")))).get(host_name, host_name)
        return host_name


def _is_gres_line(pairs: tuple[tuple[str, str], ...]) -> bool:
    """NodeName= or Name= must come first, with only AutoDetect= before it."""
    keys = [key for key, __ in pairs if key != "autodetect"]
    return not keys or (keys[0] in ("nodename", "name") and "nodename" not in keys[1:])


def _devices(reader: Reader, file: str) -> Iterator[Setting]:
    for line in reader.lines(file):
        if line.pairs is None or not _is_gres_line(line.pairs):
            yield Setting(line.file, line.number, UNPARSED)
            continue
        given = dict(line.pairs)
        if "name" not in given or ("nodename" in given and reader.node_name not in reader.expanded(given["nodename"])):
            continue
        for key, shown in FILE_KEYS.items():
            paths = filter(DEVICE.fullmatch, reader.expanded(given.get(key, "")))
            yield from (Setting(line.file, line.number, shown, path) for path in paths)


def gres_files(host: Host) -> tuple[Setting, ...]:
    """Each of NVIDIA's device files that gres.conf gives this node, and the first line that Slurm cannot parse."""
    file = next(filter(host.exists, GRES_CONFIGS), "")
    if not file or not host.live:
        return ()
    found: dict[str, Setting] = {}
    try:
        for setting in _devices(Reader(host, posixpath.dirname(file)), file):
            found.setdefault(setting.value, setting)
    except TooLargeError:
        host.unread[file] = OSError(errno.EFBIG, "it includes or lists too much to be judged")
        return ()
    return tuple(found.values())
