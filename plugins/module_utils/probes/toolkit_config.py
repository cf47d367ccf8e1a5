"""The settings of the toolkit's config.toml that name paths and users, as nvidia-ctk reads them."""

from __future__ import annotations

import json
import re

from ..state.setup import Setting

# Each of these keys means the same in every table.
KEYS = "root|path|ldconfig|no-cgroups|user"
MAX_SETTINGS = 64
# A line in the form that nvidia-ctk prints, and so writes: one key, and a string or a boolean.
PRINTED = re.compile(rf"""[ \t]*(#?)(?:[\w-]+\.)*({KEYS})[ \t]*=[ \t]*("(?:[^"\\]|\\.)*"|'[^']*'|true|false)""")


def _value(literal: str) -> str:
    try:
        return str(json.loads(literal)) if literal.startswith('"') else literal.strip("'")
    except ValueError:  # an escape that TOML has and JSON lacks
        return literal.strip('"')


def _line_of(lines: list[str], key: str, value: str) -> int:
    """Where the file has this setting, for the evidence and the fix. 0 if it is not found."""
    assignment = re.compile(rf"""[^#]*?(?<![\w-]){key}["']?[ \t]*=[ \t]*["']*{re.escape(value)}(?![^"' \t\r,}}#])""")
    return next((number for number, line in enumerate(lines, 1) if assignment.match(line)), 0)


def settings(file: str, text: str, printed: str) -> tuple[Setting, ...]:
    """`printed` is nvidia-ctk's own rendering of `text`.

    It prints some unset keys as comments with an example. Before 1.20, it does so too with a key that is set to that
    example, such as the GPU Operator's root. So such a comment counts if the file has the setting.
    """
    lines = text.split("\n")
    found = (PRINTED.match(line) for line in printed.split("\n"))
    entries = dict.fromkeys((bool(each[1]), each[2], _value(each[3])) for each in found if each)
    located = (
        (commented, Setting(file, _line_of(lines, key, value), key, value))
        for commented, key, value in list(entries)[:MAX_SETTINGS]
        if value
    )
    return tuple(dict.fromkeys(setting for commented, setting in located if setting.line or not commented))
