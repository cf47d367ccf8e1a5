"""One line of a configuration file, as evidence and in a fix."""

from __future__ import annotations

import shlex
from typing import Iterable

from .frozen import frozen

# In place of a key: the file's program cannot parse the line.
UNPARSED = "not understood"


@frozen
class Setting:
    file: str
    line: int  # 0 if it has no line of its own
    key: str
    value: str = ""

    def __str__(self) -> str:
        place = f"{self.file}, line {self.line}" if self.line else self.file
        return f"{place}: {self.key}={self.value}" if self.value else f"{place}: {self.key}"


def comment_out(settings: Iterable[Setting]) -> str:
    """The command that turns these lines into comments."""
    return " && ".join(dict.fromkeys(f"sed -i '{each.line}s/^/#/' {shlex.quote(each.file)}" for each in settings))
