"""Docker's daemon.json: read without losing anything, and merged."""

from __future__ import annotations

import json
from typing import Any, Callable, Dict, List, Tuple

from ....base import json_edit
from ....base.errors import NodeError
from ..catalog import MAX_SIZE, RUNTIME, RUNTIME_PROGRAM

MAX_NESTING = 32
# Makes an object of its members.
Join = Callable[[List[Tuple[str, Any]]], Dict[str, Any]]


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for key, value in pairs:
        if key in merged:
            raise ValueError(f"the key {json.dumps(key)} stands twice, and rewriting the file would drop one")
        merged[key] = value
    return merged


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON value")


def too_deep(config: object) -> bool:
    level = [config]
    for __ in range(MAX_NESTING):
        containers = [
            each.values() if isinstance(each, dict) else each for each in level if isinstance(each, (dict, list))
        ]
        level = [value for container in containers for value in container]
    return bool(level)


def _decode(data: bytes, join: Join) -> dict[str, Any]:
    if len(data) > MAX_SIZE:
        raise ValueError(f"it is larger than {MAX_SIZE // 1024} KiB")
    config = json.loads(data, object_pairs_hook=join, parse_constant=_refuse_constant)
    if too_deep(config):
        raise RecursionError
    if not isinstance(config, dict):
        raise ValueError("it must hold one JSON object")
    for key in ("runtimes", "features"):
        if not isinstance(config.get(key) or {}, dict):
            raise ValueError(f'"{key}" must be an object')
    return config


def _syntax_error(error: json.JSONDecodeError) -> str:
    """The place and cause of the error. For the usual slips it names what is there, not what Python expected."""
    before, after, cause = error.doc[: error.pos].rstrip(), error.doc[error.pos :], error.msg
    if after.startswith(("//", "/*", "#")):
        cause = "JSON allows no comments"
    elif after.startswith("'"):
        cause = "JSON allows only double quotes"
    elif "trailing comma" in cause or (before.endswith(",") and after.startswith(("}", "]"))):
        cause = "JSON allows no comma after the last entry"
        if not after.startswith(","):  # from Python 3.13, the error is at the comma
            error = json.JSONDecodeError(cause, error.doc, len(before) - 1)
    return f"line {error.lineno}, column {error.colno}: {cause}"


def unreadable(path: str, cause: str) -> NodeError:
    return NodeError(f"{path} cannot be read: {cause}. It was left as it is. Correct it and run again.")


def parse(path: str, data: bytes, join: Join = _unique) -> dict[str, Any]:
    """The settings. Like dockerd from 23 on, take a blank file for none."""
    try:
        return _decode(data, join) if data.decode("utf-8-sig", "replace").strip() else {}
    except json.JSONDecodeError as error:
        cause = _syntax_error(error)
    except RecursionError:
        cause = f"it is nested more than {MAX_NESTING} levels deep"
    except ValueError as error:
        cause = str(error)
    raise unreadable(path, cause)


def as_dockerd_reads(path: str, data: bytes) -> tuple[dict[str, Any], list[str]]:
    """The settings, and the keys that stand twice. Of those dockerd joins two objects, and otherwise takes the last."""
    repeated = []

    def join(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        joined: dict[str, Any] = {}
        for key, value in pairs:
            if key in joined:
                repeated.append(key)
            both_objects = isinstance(value, dict) and isinstance(joined.get(key), dict)
            joined[key] = {**joined[key], **value} if both_objects else value
        return joined

    return parse(path, data, join), repeated


def merge(config: dict[str, Any], add_runtime: bool, make_default: bool, path: str = RUNTIME_PROGRAM) -> dict[str, Any]:
    """Add the runtime. One that is there keeps its path, and a default stays unless ours is asked for."""
    merged = dict(config)
    if add_runtime and RUNTIME not in (config.get("runtimes") or {}):
        merged["runtimes"] = {**(config.get("runtimes") or {}), RUNTIME: {"args": [], "path": path}}
    if make_default:
        merged["default-runtime"] = RUNTIME
    return merged


def rewrite(_path: str, data: bytes, config: dict[str, Any]) -> bytes:
    """The file with these settings, in its own layout. It becomes plain UTF-8, which every dockerd reads."""
    text = data.decode(json.detect_encoding(data), "surrogatepass")
    return json_edit.rewrite(text, config).encode(errors="backslashreplace")


def dump(config: dict[str, Any]) -> bytes:
    return json.dumps(config, indent=2, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"
