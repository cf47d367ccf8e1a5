"""A TOML text as nested tables, for checking an engine's files where the engine cannot be run.

Python has no TOML library before 3.11, and the engines' own parsers take more than Python's does. So this refuses
only what all of them refuse, and a test holds the rest to tomllib. A float or a date stays as it is written. Its errors
name lines and keys, and never a value, which may be a password.
"""

from __future__ import annotations

from typing import Any, Dict, Iterator

from . import toml_edit
from .patterns import lazy

Table = Dict[str, Any]

MAX_LIST_DEPTH = 8  # each level is scanned again, so what is deeper stays as it is written

CLOSED_STRING = r""""(?:[^"\\\n]|\\.)*"|'[^'\n]*\'"""
STRING = lazy(rf'''"""[\s\S]*"""|\'\'\'[\s\S]*\'\'\'|{CLOSED_STRING}''')
KEY_PART = rf"[ \t]*(?:[\w-]+|{CLOSED_STRING})[ \t]*"
KEY = rf"{KEY_PART}(?:\.{KEY_PART})*"
HEADER = lazy(rf"\[{KEY}\]|\[\[{KEY}\]\]")
ASSIGNMENT = lazy(rf"{KEY}=[ \t]*")
NUMBER_OR_DATE = lazy(r"[+-]?(?:inf|nan|[0-9][\w.:+-]*(?: [0-9][\w.:+-]*)?)")


class TomlError(ValueError):
    """What is wrong with a text, and in which line."""


def _items(written: str) -> Iterator[str]:
    """A list's members as they are written. One that is missing before a comma is empty."""
    level, start, end = 0, 0, 0
    for token in toml_edit.TOKEN.finditer(written, 1, len(written) - 1):
        if token[0] == "," and not level:
            yield written[start:end]
            start = end = 0
        elif not token[0].startswith(("#", "\n")):
            level += {"[": 1, "{": 1, "]": -1, "}": -1}.get(token[0], 0)
            start, end = start or token.start(), token.end()
    if start:
        yield written[start:end]


def _item(written: str, depth: int) -> Any:
    if not written.startswith("{"):
        return value_of(written, depth)
    try:
        return _Loader(f"item = {written}", False, depth).load()["item"]
    except TomlError:
        return None


def value_of(written: str, depth: int = 0) -> Any:
    """The value, or None if it is not valid. The members of an inline table are entries of their own."""
    if written.startswith("{"):
        return {} if written.endswith("}") else None
    if written.startswith("[") and depth > MAX_LIST_DEPTH:
        return written
    if written.startswith("["):
        items = [_item(each, depth + 1) for each in _items(written)]
        return items if written.endswith("]") and None not in items else None
    if written in ("true", "false"):
        return written == "true"
    if NUMBER_OR_DATE.fullmatch(written):
        try:
            return int(written, 0) if len(written) < 100 else written
        except ValueError:
            return written
    return toml_edit.unquoted(written) if STRING.fullmatch(written) else None


class _Loader:
    def __init__(self, text: str, by_spelling: bool, depth: int = 0) -> None:
        self._text, self._by_spelling, self._depth = text, by_spelling, depth
        self._headers: set[tuple[int, str]] = set()  # a table's identity, and how its header is written
        self._root: Table = {}

    def _error(self, entry: toml_edit.Entry, cause: str) -> TomlError:
        line = self._text.count("\n", 0, entry.start) + 1
        return TomlError(f"line {line}: {cause}")

    def _table(self, entry: toml_edit.Entry, key: toml_edit.Key) -> Table:
        table = self._root
        for depth, name in enumerate(key, 1):
            table = table.setdefault(name, {})
            if isinstance(table, list) and table:  # of a list of tables, the last is meant
                table = table[-1]
            if not isinstance(table, dict):
                raise self._error(entry, f"{toml_edit.dotted(key[:depth])} is both a value and a table")
        return table

    def _header(self, entry: toml_edit.Entry) -> None:
        written, key = self._text[entry.start : entry.end], entry.key
        if not HEADER.fullmatch(written):
            raise self._error(entry, "this is not a table's header")
        if written.startswith("[["):
            tables = self._table(entry, key[:-1]).setdefault(key[-1], [])
            if isinstance(tables, list):
                tables.append({})
        seen = (id(self._table(entry, key)), written if self._by_spelling else "")
        if seen in self._headers:
            raise self._error(entry, f"the table [{toml_edit.dotted(key)}] is defined twice")
        self._headers.add(seen)

    def _pair(self, entry: toml_edit.Entry) -> None:
        if not ASSIGNMENT.fullmatch(self._text, entry.start, entry.value_start):
            raise self._error(entry, "this is not of the form key = value")
        table = self._table(entry, entry.key[:-1])
        value = value_of(self._text[entry.value_start : entry.end], self._depth)
        if entry.key[-1] in table:
            raise self._error(entry, f"{toml_edit.dotted(entry.key)} is defined twice")
        if value is None:
            raise self._error(entry, f"the value of {toml_edit.dotted(entry.key[-1:])} is not valid TOML")
        table[entry.key[-1]] = value

    def load(self) -> Table:
        for entry in toml_edit.entries(self._text):
            if entry.is_header:
                self._header(entry)
            else:
                self._pair(entry)
        return self._root


def load(text: str, by_spelling: bool = False) -> Table:
    """The text's settings. Raises TomlError. With `by_spelling`, `[a]` may come again as `['a']`."""
    try:
        return _Loader(text, by_spelling).load()
    except RecursionError:
        raise TomlError("it is nested too deeply") from None


def load_if_valid(text: str) -> Table:
    try:
        return load(text)
    except TomlError:
        return {}


def setting(table: Any, *key: str) -> Any:
    """The value at that key, or None. Like the engines, it takes a key in another letter case."""
    for name in key:
        if not isinstance(table, dict):
            return None
        table = table.get(name, next((value for each, value in table.items() if each.lower() == name.lower()), None))
    return table


def text_at(table: Any, *key: str) -> str:
    found = setting(table, *key)
    return found if isinstance(found, str) else ""


def table_at(table: Any, *key: str) -> Table:
    found = setting(table, *key)
    return found if isinstance(found, dict) else {}


def texts_at(table: Any, *key: str) -> list[str]:
    found = setting(table, *key)
    return [each for each in found if isinstance(each, str)] if isinstance(found, list) else []


def merged(base: Table, over: Table) -> Table:
    """Both tables in one, in which a value of `over` counts."""
    result = dict(base)
    for key, value in over.items():
        below = result.get(key)
        result[key] = merged(below if isinstance(below, dict) else {}, value) if isinstance(value, dict) else value
    return result
