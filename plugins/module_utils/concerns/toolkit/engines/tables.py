"""Nested settings: reading and writing by key path, and the changes between two states, which can be undone."""

from __future__ import annotations

import json
from typing import Any, Iterator, Sequence

from .request import Config, left_alone


def get(config: Any, *key: str) -> Any:
    for part in key:
        config = config.get(part) if isinstance(config, dict) else None
    return config


def same(one: Any, other: Any) -> bool:
    """Whether two values are the same setting. Unlike ==, it tells 1 from true, and takes NaN for itself."""
    return json.dumps(one, sort_keys=True, default=str) == json.dumps(other, sort_keys=True, default=str)


def put(config: Config, key: Sequence[str], value: Any) -> None:
    for part in key[:-1]:
        if config.get(part) is None:
            config[part] = {}
        config = config[part]
    config[key[-1]] = value


def drop(config: Config, key: Sequence[str], keep: int) -> None:
    """Remove the key, and the tables around it that this leaves empty, except the `keep` outermost."""
    parent = get(config, *key[:-1])
    if isinstance(parent, dict) and key[-1] in parent:
        del parent[key[-1]]
        if not parent and len(key) - 1 > keep:
            drop(config, key[:-1], keep)


def require_tables(path: str, config: Config, *key: str) -> None:
    for depth in range(1, len(key) + 1):
        if not isinstance(get(config, *key[:depth]), (dict, type(None))):
            raise left_alone(path, f"{'.'.join(key[:depth])} must be a table. Correct it and run again.")


def changes(old: Config, new: Config, key: tuple[str, ...] = (), existed: int = 0) -> Iterator[dict[str, Any]]:
    """Each value that `new` adds, replaces or removes, with the number of tables around it that were there before."""
    for name, value in new.items():
        before = old.get(name)
        if isinstance(value, dict) and value and isinstance(before, (dict, type(None))):
            yield from changes(before or {}, value, (*key, name), existed + (before is not None))
        elif not same(value, before):
            yield {"key": [*key, name], "before": before, "after": value, "existed": existed}
    for name in (each for each in old if each not in new):
        yield {"key": [*key, name], "before": old[name], "after": None, "existed": existed}


def undo(config: Config, change: dict[str, Any]) -> None:
    """Take back one change, unless someone has changed that value since."""
    if not same(get(config, *change["key"]), change["after"]):
        return
    if change["before"] is None:
        drop(config, change["key"], change["existed"])
    else:
        put(config, change["key"], change["before"])
