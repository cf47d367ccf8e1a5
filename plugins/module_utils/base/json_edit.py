"""Gives a JSON text new values, and leaves the layout of all that does not change."""

from __future__ import annotations

import json
import re
from typing import Any

from .frozen import frozen

SPACE = re.compile(r"[ \t\r\n]*")
COLON = re.compile(r"[ \t\r\n]*:[ \t\r\n]*")
DECODER = json.JSONDecoder()


@frozen
class Style:
    indent: str
    newline: str


@frozen
class Member:
    space: str  # the white space before it
    head: str  # an object's key and colon
    text: str


def _canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True)


def _members(text: str) -> list[Member]:
    """The members of an object or an array."""
    members, at = [], 1
    while text[(start := _past(SPACE, text, at))] not in "]}":
        value = _past(COLON, text, DECODER.raw_decode(text, start)[1]) if text[0] == "{" else start
        end = DECODER.raw_decode(text, value)[1]
        members.append(Member(text[at:start], text[start:value], text[value:end]))
        at = _past(SPACE, text, end)
        if text[at] == ",":
            at += 1
    return members


def _past(pattern: re.Pattern[str], text: str, at: int) -> int:
    found = pattern.match(text, at)
    return found.end() if found else at


def _fresh(value: Any, space: str, style: Style) -> str:
    """A new value as text. `space` is what stands before its member: a line break and its indent, or less."""
    if "\n" not in space:
        return json.dumps(value, ensure_ascii=False)
    line_break = style.newline + space.rpartition("\n")[2]
    return json.dumps(value, indent=style.indent, ensure_ascii=False).replace("\n", line_break)


def _edited(text: str, old: Any, new: Any, space: str, style: Style) -> str:
    if _canonical(old) == _canonical(new):
        return text
    kind = dict if isinstance(new, dict) else list
    if not (old and new and isinstance(old, kind) and isinstance(new, kind)):
        return _fresh(new, space, style)
    members, pieces = _members(text), []
    usual = members[-1].space or " "
    if isinstance(new, dict):
        for key, member in zip(old, members):
            if key in new:
                pieces.append(
                    member.space + member.head + _edited(member.text, old[key], new[key], member.space, style)
                )
        added = (key for key in new if key not in old)
        pieces += [f"{usual}{json.dumps(key, ensure_ascii=False)}: {_fresh(new[key], usual, style)}" for key in added]
    else:
        written = {_canonical(value): member.text for value, member in zip(old, members)}
        pieces = [usual + (written.get(_canonical(each)) or _fresh(each, usual, style)) for each in new]
    return text[0] + members[0].space + ",".join(pieces).lstrip() + text[len(text[:-1].rstrip()) :]


def rewrite(text: str, new: dict[str, Any]) -> str:
    """The text with these values. It must be blank, or a valid object with no key twice."""
    body, newline = text.strip(), "\r\n" if "\r\n" in text else "\n"
    indent = re.search(r"\n([ \t]+)", body)
    style = Style(indent.group(1) if indent else "  ", newline)
    if not body:
        return _fresh(new, newline, style) + newline
    before, __, after = text.partition(body)
    return before + _edited(body, json.loads(body), new, newline, style) + after
