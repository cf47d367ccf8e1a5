"""Merges the settings that were asked for into daemon.json's. Nothing goes unless that is asked for."""

from __future__ import annotations

import json
from typing import Any, Sequence

from ...errors import NodeError
from .request import Config

REPLACE, REMOVE = "replace", "remove"
# Lists of name=value, with one value for each name.
NAMED = ("exec-opts", "storage-opts", "labels")
# Lists whose first entries are tried first.
PREFERRED = ("dns", "dns-search", "registry-mirrors", "default-address-pools")
ARGUMENTS = ("runtimeArgs", "args")


def _is_list_edit(value: Any) -> bool:
    return isinstance(value, dict) and (REPLACE in value or REMOVE in value)


def _require_list_edits(settings: Config) -> None:
    for name, value in settings.items():
        if _is_list_edit(value):
            if len(value) > 1 or not all(isinstance(each, list) for each in value.values()):
                forms = f"{{{REPLACE}: [...]}} or {{{REMOVE}: [...]}}"
                raise NodeError(f"In the settings for Docker, {name} must be a list, or else {forms}.")
        elif isinstance(value, dict):
            _require_list_edits(value)


def as_json(settings: Config) -> Config:
    """Checked, and as JSON has them. YAML also has numbers as keys, and dates."""
    for key in ("runtimes", "features"):
        if not isinstance(settings.get(key, {}), dict) or _is_list_edit(settings.get(key)):
            raise NodeError(f"In the settings for Docker, {key} must be a mapping.")
    try:
        plain = dict(json.loads(json.dumps(settings, default=str)))
    except TypeError as error:
        raise NodeError("In the settings for Docker, YAML has read a key as a date. Put it in quotes.") from error
    _require_list_edits(plain)
    return plain


def _text(value: Any) -> str:
    return json.dumps(value, sort_keys=True)


def _entries(name: str, listed: Sequence[Any]) -> list[list[Any]]:
    """Among a runtime's arguments, an option and the words after it are one entry."""
    found: list[list[Any]] = []
    for each in listed:
        if name in ARGUMENTS and found and not str(each).startswith("-"):
            found[-1].append(each)
        else:
            found.append([each])
    return found


def _subject(name: str, entry: list[Any]) -> str:
    """What an entry sets. Two entries with one subject contradict each other."""
    first = entry[0]
    if name in ARGUMENTS:
        return str(first).partition("=")[0] if str(first).startswith("-") else ""
    if name in NAMED:
        option = str(first).partition("=")[0].strip()
        return option if name == "labels" else option.lower()
    if name == "dns-opts":
        return str(first).partition(":")[0]
    return _text(first.get("base", first) if isinstance(first, dict) else first)


def _joined(name: str, present: list[Any], wanted: list[Any]) -> list[Any]:
    theirs, ours = _entries(name, present), _entries(name, wanted)
    subjects = {_subject(name, each) for each in ours}
    if name in (*ARGUMENTS, *PREFERRED):
        if [each for each in theirs if _subject(name, each) in subjects] == ours:
            return present
        others = [each for each in theirs if _subject(name, each) not in subjects]
        # Words before the first option stay before it.
        joined = ours + others if name in PREFERRED else sorted(others + ours, key=lambda e: bool(_subject(name, e)))
    else:
        have, want = set(map(_text, theirs)), set(map(_text, ours))
        joined = [each for each in theirs if _text(each) in want or _subject(name, each) not in subjects]
        joined += [each for each in ours if _text(each) not in have]
    return [word for each in joined for word in each]


def _without(name: str, present: list[Any], unwanted: list[Any]) -> list[Any]:
    """An entry is named whole, or by its subject alone."""
    gone = {_text(each) for each in _entries(name, unwanted)}
    kept = (each for each in _entries(name, present) if gone.isdisjoint((_text(each), _text([_subject(name, each)]))))
    return [word for each in kept for word in each]


def merged(present: Config, settings: Config) -> Config:
    """Mappings and lists merge, null removes a key, and an empty list empties one."""
    result = dict(present)
    for name, value in settings.items():
        theirs = result.get(name)
        if value is None:
            result.pop(name, None)
        elif _is_list_edit(value) and REPLACE in value:
            result[name] = value[REPLACE]
        elif _is_list_edit(value):
            if isinstance(theirs, list):
                result[name] = _without(name, theirs, value[REMOVE])
        elif theirs and isinstance(theirs, (dict, list)) and not isinstance(value, type(theirs)):
            kind = "a list" if isinstance(theirs, list) else "a mapping"
            raise NodeError(f"In the settings for Docker, {name} must be {kind}, as it is in the node's file.")
        elif isinstance(value, dict):
            result[name] = merged(theirs if isinstance(theirs, dict) else {}, value)
        elif isinstance(value, list) and value and isinstance(theirs, list):
            result[name] = _joined(name, theirs, value)
        else:
            result[name] = value
    return result
