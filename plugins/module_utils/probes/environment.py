"""Environment files, and variables in a unit's command lines, as systemd reads them."""

from __future__ import annotations

import re
from typing import Mapping

# Quoted pieces count only at the start of a value. From its first other character, quotes are plain text.
QUOTED = r"""'([^']*)'?|"((?:[^"\\]|\\[\s\S]?)*)"?"""
STATEMENT = re.compile(
    r"[#;][^\r\n]*|(?P<name>[^\s=][^=\r\n]*)"
    rf"(?:(?P<equals>=)[ \t]*(?P<quoted>(?:(?:{QUOTED})[ \t]*)*)(?P<plain>(?:[^\\\r\n]|\\[\s\S]?)*))?"
)
NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
WORD_PIECE = re.compile(r"""(['"])((?:(?!\1)[^\\]|\\[\s\S]?)*)\1?|((?:[^\s'"\\]|\\[\s\S]?)+)""")
BRACED = re.compile(r"\$(?:\$|\{(\w+)\})")


def _quoted(found: re.Match[str]) -> str:
    if found[1] is not None:
        return found[1]
    return re.sub(r'\\(?:(["\\`$])|\n)', r"\1", found[2])


def assignments(text: str) -> dict[str, str]:
    """The variables of an EnvironmentFile. A line with `export` has no valid name, so it counts for nothing."""
    variables = {}
    for found in STATEMENT.finditer(text):
        if found["equals"] and NAME.fullmatch(found["name"].rstrip()):
            plain = re.sub(r"\\(?:[\r\n]|\Z|(.))", r"\1", found["plain"].rstrip(" \t"))
            variables[found["name"].rstrip()] = "".join(map(_quoted, re.finditer(QUOTED, found["quoted"]))) + plain
    return variables


def split(value: str) -> list[str]:
    """The words that `$NAME` gives: quotes hold a word together and go, and a backslash keeps the next character."""
    words: list[list[str]] = []
    end = -1
    for found in WORD_PIECE.finditer(value):
        if found.start() != end:
            words.append([])
        words[-1].append(re.sub(r"\\([\s\S]?)", r"\1", found[2] or found[3] or ""))
        end = found.end()
    return ["".join(each) for each in words]


def expand(word: str, variables: Mapping[str, str], limit: int) -> list[str]:
    """`$NAME` counts only as a whole word, and `${NAME}` is never split. A value is cut at `limit`."""
    if word.startswith("$") and not word.startswith(("${", "$$")):
        return split(variables.get(word[1:], "")[:limit])
    return [BRACED.sub(lambda found: variables.get(found[1], "")[:limit] if found[1] else "$", word)[:limit]]
