"""The optional concerns that a node has anything of, with their stored configs."""

from __future__ import annotations

import json
from typing import Any, Iterable

from ...base import layout
from ...base.errors import NodeError
from ...base.host import Host
from . import catalog
from .state import StoredConfig

MAX_BYTES = 1024 * 1024


def read_stored(host: Host, name: str) -> dict[str, Any]:
    """The concern's stored config, without its schema number. Empty if there is none."""
    path = catalog.config_path(name)
    if not host.exists(path):
        return {}
    try:
        stored = json.loads(host.read(path, MAX_BYTES))
    except (ValueError, RecursionError) as error:
        raise NodeError(f"{path} is damaged ({error}). Provision again to have it rewritten.") from error
    if not isinstance(stored, dict) or stored.pop("schema", None) != catalog.SCHEMA:
        raise NodeError(f"{path} does not have schema {catalog.SCHEMA}. Provision again to have it rewritten.")
    return stored


def _found(host: Host, name: str) -> StoredConfig:
    try:
        return StoredConfig(json.dumps(read_stored(host, name)))
    except NodeError as error:
        return StoredConfig(error=str(error))


def probe(host: Host, names: Iterable[str]) -> dict[str, StoredConfig]:
    """Those of these optional concerns whose config or unit the node has."""

    def is_there(name: str) -> bool:
        return host.exists(catalog.config_path(name)) or host.exists(f"{layout.UNIT_DIRECTORY}/{catalog.unit(name)}")

    return {name: _found(host, name) for name in names if is_there(name)}
