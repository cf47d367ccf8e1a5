"""The seal's view of our records of an engine's settings, which hold a copy of each value that was set or replaced."""

from __future__ import annotations

import json
from typing import Any, Sequence

from . import engine_secrets, proxy_settings


def _parsed(text: str) -> dict[str, Any]:
    """Empty for a damaged record, which the seal then searches as it does any other file."""
    try:
        record: dict[str, Any] = json.loads(text)
        whole = all(isinstance(each["file"], str) and isinstance(each["key"], list) for each in record["changes"])
    except (ValueError, KeyError, TypeError, RecursionError):
        return {}
    return record if whole else {}


def files(text: str) -> list[str]:
    """The engine's files that were changed."""
    return [each["file"] for each in _parsed(text).get("changes", ())]


def _has_secret(change: dict[str, Any], proxies: Sequence[str]) -> bool:
    key, text = tuple(map(str, change["key"])), json.dumps(change)
    is_masked = any(engine_secrets.masked(key, each) != each for each in (change.get("before"), change.get("after")))
    return is_masked or proxy_settings.without(text, proxies) != text


def without_secrets(text: str, proxies: Sequence[str]) -> str:
    """The record without the changes that hold a secret. The others can still be undone."""
    record = _parsed(text)
    harmless = [each for each in record.get("changes", ()) if not _has_secret(each, proxies)]
    if len(harmless) == len(record.get("changes", ())):
        return text
    return json.dumps({**record, "changes": harmless}) + "\n"
