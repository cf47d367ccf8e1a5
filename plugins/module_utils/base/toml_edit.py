"""Changes single values in a TOML text, and leaves every other character as it is.

This only finds where statements begin and end, in linear time. A TOML library or the file's own program reads the
values, and must check the result.
"""

from __future__ import annotations

import json
import re
from typing import Iterator, Tuple

from .frozen import frozen
from .patterns import lazy

Key = Tuple[str, ...]

BARE = r"[A-Za-z0-9_-]+"
ONE_LINE_STRING = r""""(?:[^"\\\n]|\\.)*"?|'[^'\n]*'?"""
LONG_STRING = r'"""(?:[^"\\]|\\[\s\S]?|"(?!""))*(?:"{3,5}|\Z)' + r"|'''[\s\S]*?(?:'{3,5}|\Z)"
TOKEN = lazy(rf"""{LONG_STRING}|{ONE_LINE_STRING}|#[^\r\n]*|[^\s"'#=,.\[\]{{}}]+|\n|\S""")
ESCAPE = lazy(r"\\(?:u([0-9A-Fa-f]{4})|U(00(?:0[0-9A-Fa-f]|10)[0-9A-Fa-f]{4})|[ \t]*\n[ \t\n]*|(.))")
ESCAPED = {"b": "\b", "t": "\t", "n": "\n", "f": "\f", "r": "\r", '"': '"', "\\": "\\"}


@frozen
class Entry:
    """A table's header, or a key with its value."""

    key: Key  # from the top of the file
    depth: int  # how many parts of the key stand in the header or the inline table around it
    start: int
    value_start: int  # for a header, its end
    end: int
    inline: bool = False  # it stands in an inline table

    @property
    def is_header(self) -> bool:
        return self.depth < 0


def _unescaped(escape: re.Match[str]) -> str:
    if number := escape[1] or escape[2]:
        return chr(int(number, 16))
    return ESCAPED.get(escape[3], escape[0]) if escape[3] else ""


def unquoted(token: str) -> str:
    """The text of a string, or a bare word as it is. An unknown escape stays."""
    if token.startswith(('"""', "'''")):
        text = re.sub(r"\A\n", "", token[3:-3].replace("\r\n", "\n"))
    else:
        text = token[1:-1] if token.startswith(('"', "'")) else token
    return ESCAPE.sub(_unescaped, text) if token.startswith('"') else text


def dotted(key: Key) -> str:
    return ".".join(each if re.fullmatch(BARE, each) else json.dumps(each, ensure_ascii=False) for each in key)


class _Scanner:
    def __init__(self, text: str, max_depth: int) -> None:
        self._tokens = [each for each in TOKEN.finditer(text) if not each.group().startswith("#")]
        self._at, self._max_depth = 0, max_depth

    def _peek(self) -> str:
        return self._tokens[self._at].group() if self._at < len(self._tokens) else ""

    def _key(self, around: Key, closer: str) -> Key:
        """Read a key up to and including `closer`, or to the end of a line that lacks it."""
        parts = list(around)
        while (token := self._peek()) not in ("", "\n"):
            self._at += 1
            if token == closer:
                break
            if token not in (".", "["):
                parts.append(unquoted(token))
        if len(parts) > self._max_depth:
            raise RecursionError
        return tuple(parts)

    def _skip_value(self) -> None:
        level = 0
        while (token := self._peek()) and (level or token not in ("\n", ",", "}")):
            level += {"[": 1, "{": 1, "]": -1, "}": -1}.get(token, 0)
            self._at += 1

    def _pair(self, around: Key, inline: bool) -> Iterator[Entry]:
        start = self._tokens[self._at].start()
        key, first = self._key(around, "="), self._at
        members: list[Entry] = []
        if self._peek() == "{":
            self._at += 1
            while (token := self._peek()) not in ("", "}"):
                if token in (",", "\n"):
                    self._at += 1
                else:
                    members += self._pair(key, inline=True)
            self._at += len(token)
        else:
            self._skip_value()
        end = self._tokens[self._at - 1].end()
        yield Entry(key, len(around), start, self._tokens[first].start() if first < self._at else end, end, inline)
        yield from members

    def entries(self) -> Iterator[Entry]:
        table: Key = ()
        while token := self._peek():
            if token == "\n":
                self._at += 1
            elif token == "[":
                start, table = self._tokens[self._at].start(), self._key((), "]")
                if self._peek() == "]":
                    self._at += 1
                end = self._tokens[self._at - 1].end()
                yield Entry(table, -1, start, end, end)
            else:
                yield from self._pair(table, inline=False)


def entries(text: str, max_depth: int = 32) -> list[Entry]:
    """Headers and pairs, in order. Raises RecursionError for a key of more parts than `max_depth`."""
    return list(_Scanner(text, max_depth).entries())


def entries_if_shallow(text: str) -> list[Entry]:
    """Headers and pairs, or none of a text that is nested deeper than any program's settings."""
    try:
        return entries(text)
    except RecursionError:
        return []


def values(text: str) -> dict[Key, str]:
    """Each value as it is written. An inline table gives its members."""
    written = {each.key: text[each.value_start : each.end] for each in entries(text) if not each.is_header}
    return {key: value for key, value in written.items() if not value.startswith("{")}


def _newline(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def _line_start(text: str, at: int) -> int:
    return text.rfind("\n", 0, at) + 1


def _next_line(text: str, at: int) -> int:
    return text.find("\n", at) + 1 or len(text)


def _comments(text: str) -> list[str]:
    return [each for each in TOKEN.findall(text) if each.startswith("#")]


def appended(text: str, section: str) -> str:
    """The text with a section at the end, after an empty line."""
    newline = _newline(text)
    lines = section.replace("\n", newline)
    return text.rstrip("\r\n") + newline * 2 + lines if text.strip() else lines


def _replaced(text: str, entry: Entry, value: str) -> str:
    """The text with a new value for the entry. The comments inside a list of several lines go above it."""
    line, newline = _line_start(text, entry.start), _newline(text)
    above = "".join(each + newline for each in _comments(text[entry.value_start : entry.end]))
    return text[:line] + above + text[line : entry.value_start] + value + text[entry.end :]


def _inserted(text: str, after: Entry | None, line: str) -> str:
    newline = _newline(text)
    if not after:
        return line + newline + text
    at, indent = _next_line(text, after.end), text[_line_start(text, after.start) : after.start]
    before = text[:at] if text[:at].endswith("\n") else text[:at] + newline
    return before + indent + line + newline + text[at:]


def put(text: str, key: Key, value: str) -> str:
    """The text with `value`, which is TOML, for that key: in its place, or after the other keys of its table."""
    found, table = entries(text), key[:-1]
    holders = [each for each in found if not each.is_header and each.key == key[: len(each.key)]]
    if holders and holders[-1].key == key:
        return _replaced(text, holders[-1], value)
    if holders:  # an inline table
        holder = holders[-1]
        members = text[: holder.end - 1].rstrip(" \t")
        comma = "" if members.rstrip().endswith(("{", ",")) else ","
        return f"{members}{comma} {dotted(key[len(holder.key) :])} = {value}{text[len(members) :]}"
    lines = [each for each in found if not each.inline]
    if siblings := [each for each in lines if 0 <= each.depth <= len(table) and each.key[: len(table)] == table]:
        return _inserted(text, siblings[-1], f"{dotted(key[siblings[-1].depth :])} = {value}")
    header = next((each for each in lines if each.is_header and each.key == table), None)
    if header or not table:
        return _inserted(text, header, f"{dotted(key[-1:])} = {value}")
    return appended(text, f"[{dotted(table)}]\n{dotted(key[-1:])} = {value}\n")


def _without_member(text: str, entry: Entry) -> str:
    before, after = text[: entry.start], text[entry.end :]
    if after.lstrip().startswith(","):
        return before + after.lstrip()[1:].lstrip(" \t")
    return before.rstrip().rstrip(",") + after


def remove(text: str, key: Key) -> str:
    """The text without that key or table. Its comments stay."""
    newline, pieces, at, members = _newline(text), [], 0, []
    for entry in entries(text):
        if entry.key[: len(key)] != key:
            continue
        if not entry.inline:
            start, end = _line_start(text, entry.start), _next_line(text, entry.end)
            pieces += [text[at:start], *(each + newline for each in _comments(text[start:end]))]
            at = end
        elif entry.depth < len(key):
            members.append(entry)
    for entry in reversed(members):
        text = _without_member(text, entry)
    if not pieces:
        return text
    result = "".join(pieces) + text[at:]
    return result if at < len(text) or not result.strip() else result.rstrip("\r\n") + newline
