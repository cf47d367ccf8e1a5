"""containerd's keys in one letter case, and back in the file's own."""

from __future__ import annotations

from typing import Any, Callable

from .request import Config

ANY_NAME = "*"
# The keys that the plan reads or writes. The names of plugins and runtimes count only as they are spelt.
RUNTIME: Config = {"runtime_type": {}, "options": {"BinaryName": {}, "SystemdCgroup": {}}}
CRI: Config = {
    "containerd": {"default_runtime_name": {}, "default_runtime": RUNTIME, "runtimes": {ANY_NAME: RUNTIME}},
    **{name: {} for name in ("enable_cdi", "systemd_cgroup", "no_pivot")},
}
KEYS: Config = {
    "plugins": {ANY_NAME: CRI},
    **{name: {} for name in ("version", "imports", "disabled_plugins", "required_plugins")},
}

Match = Callable[[str, str], bool]


def as_1x_reads(written: str, name: str) -> bool:
    return written in (name, name.lower(), name.upper(), name[0].lower() + name[1:])


def in_any_case(written: str, name: str) -> bool:
    return written.lower() == name.lower()


def _spellings(table: Config, known: Config, match: Match) -> dict[str, str]:
    """A key as the file has it -> as the plan has it."""
    found = {name: next((each for each in table if match(each, name)), name) for name in known if name not in table}
    return {written: name for name, written in found.items() if written != name}


def _below(known: Config, key: Any) -> Config:
    return dict(known.get(key if key in known else ANY_NAME) or {})


def folded(table: Any, match: Match, known: Config = KEYS) -> Any:
    if not isinstance(table, dict) or not known:
        return table
    names = _spellings(table, known, match)
    renamed = {names.get(key, key): value for key, value in table.items()}
    return {key: folded(value, match, _below(known, key)) for key, value in renamed.items()}


def as_written(table: Any, original: Any, match: Match, known: Config = KEYS) -> Any:
    """The reverse of `folded`, for the keys that `original` has."""
    if not isinstance(table, dict) or not isinstance(original, dict) or not known:
        return table
    spelt = {name: written for written, name in _spellings(original, known, match).items()}
    result = {}
    for key, value in table.items():
        written = spelt.get(key, key)
        result[written] = as_written(value, original.get(written), match, _below(known, key))
    return result
