"""Regular expressions that are compiled at their first use, for files that have many and that most starts import."""

from __future__ import annotations

import re
from typing import Any, cast


class _Lazy:
    def __init__(self, pattern: str, flags: int) -> None:
        self._given = pattern, flags

    def __getattr__(self, name: str) -> Any:
        vars(self)[name] = found = getattr(re.compile(*self._given), name)
        return found


def lazy(pattern: str, flags: int = 0) -> re.Pattern[str]:
    """In place of `re.compile`. Call the result's methods: the functions of `re` do not take it."""
    return cast("re.Pattern[str]", _Lazy(pattern, flags))
