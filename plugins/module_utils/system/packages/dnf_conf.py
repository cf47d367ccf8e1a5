"""dnf's settings as libdnf reads them, and holds in dnf.conf's `excludepkgs`, which need no plugin.

Unlike configparser, libdnf knows a comment only in the first column. An indented `#` line is part of the value above.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Iterable, Iterator

from ...base.errors import NodeError

MAIN = "main"
OWN_KEY = "excludepkgs"
KEYS = (OWN_KEY, "exclude")
BLANKS = " \t\r\n"
LINE = re.compile(r"[^\n]*\n|[^\n]+")
SECTION = re.compile(r"\[([^\]]+)\]")
NAME = re.compile(r"[^ ,\n]+")
QUOTED = re.compile(r"""(["'])(.*)\1""", re.DOTALL)


@dataclass
class Entry:
    """A key with its value, or a section's heading, which has no key."""

    section: str
    key: str
    start: int  # its lines, as a slice of the file's
    end: int


def _entries(lines: list[str], path: str) -> Iterator[Entry]:
    section, continued = "", None
    for index, line in enumerate(lines):
        content = line.strip(BLANKS)
        heading = SECTION.match(content)
        if line[0] in "#;\n":
            continued = None
        elif not content:
            continue
        elif heading:
            section, continued = heading[1], None
            yield Entry(section, "", index, index + 1)
        elif line[0] in BLANKS and continued:
            continued.end = index + 1
        elif section and line[0] not in f"{BLANKS}=[" and "=" in line:
            continued = Entry(section, line.partition("=")[0].rstrip(), index, index + 1)
            yield continued
        else:
            raise NodeError(
                f"{path} does not parse: line {index + 1} is no [section], no key=value in a section, and continues no "
                "value, which a comment or an empty line ends. Mend it and run again."
            )


def _value(lines: list[str]) -> str:
    value = "\n".join(line.strip(BLANKS) for line in (lines[0].partition("=")[2], *lines[1:]))
    quoted = QUOTED.fullmatch(value)
    return quoted[2] if quoted else value


def parse(text: str, path: str) -> dict[str, dict[str, str]]:
    """Section -> key -> value. Of two values for a key, the last counts."""
    lines = LINE.findall(text)
    sections: dict[str, dict[str, str]] = {}
    for entry in list(_entries(lines, path)):
        values = sections.setdefault(entry.section, {})
        if entry.key:
            values[entry.key] = _value(lines[entry.start : entry.end])
    return sections


def excluded(text: str, path: str) -> list[str]:
    """The held names. Both keys add to one list, and a value that begins with an empty item starts it anew."""
    names: list[str] = []
    for key, value in parse(text, path).get(MAIN, {}).items():
        if key in KEYS:
            earlier = [] if value.lstrip(" ")[:1] in ("", ",", "\n") else names
            names = earlier + NAME.findall(value)
    return names


def _without(line: str, dropped: set[str]) -> str:
    """One line of a value, less these names."""
    content = line.strip(BLANKS)
    if dropped.isdisjoint(NAME.findall(content)):
        return line
    # Each name with the separators before it. What is before the first one stays in front.
    items = re.findall(r"([ ,]*)([^ ,]+)", content)
    kept = "".join(separator + name for separator, name in items if name not in dropped).lstrip(" ,")
    return line.replace(content, kept and items[0][0] + kept, 1)


def _edited(value: str, added: list[str], dropped: set[str], newline: str) -> str:
    """A value as it is written, with its lines and remarks kept."""
    if quoted := QUOTED.fullmatch(value.lstrip(" \t")):
        inner = _edited(quoted[2], added, dropped, newline)
        return inner and f"{quoted[1]}{inner}{quoted[1]}"
    edits = ((line, _without(line, dropped)) for line in value.split("\n"))
    value = "\n".join(new for old, new in edits if new == old or new.strip(BLANKS)).rstrip(BLANKS)
    if not added or not value:
        return value + ",".join(added)
    # After a remark, they would look as if they were part of it.
    separator = f"{newline}  " if "\n" in value or "#" in value else ","
    return value + separator + ",".join(added)


def with_excluded(text: str, add: Iterable[str], drop: Iterable[str], path: str = "dnf.conf") -> str:
    """The file with these holds added and dropped. Every other line stays as it is."""
    newline = "\r\n" if "\r\n" in text else "\n"
    lines = LINE.findall(text if not text or text.endswith("\n") else text + newline)
    entries = list(_entries(lines, path))
    main = [entry for entry in entries if entry.section == MAIN]
    own = [entry for entry in main if entry.key == OWN_KEY]
    if own:
        start, end = own[-1].start, own[-1].end
    elif main:  # at the end of the section
        start = end = next((entry.start for entry in entries if entry.start > main[-1].start), len(lines))
    else:
        start = end = 0
    written = lines[start:end] or [f"{OWN_KEY}="]
    wanted, before = list(dict.fromkeys(add)), set(NAME.findall(_value(written)))
    added, dropped = [name for name in wanted if name not in before], before.intersection(drop).difference(wanted)
    if not added and not dropped:
        return text
    key, __, value = "".join(written).partition("=")
    value = _edited(value.rstrip(BLANKS), added, dropped, newline)
    heading = [] if main else [f"[{MAIN}]{newline}"]
    # Without its line, an earlier one for the same key would come into force.
    edited = [f"{key}={value}{newline}"] if value or len(own) > 1 else []
    return "".join((*lines[:start], *heading, *edited, *lines[end:]))
