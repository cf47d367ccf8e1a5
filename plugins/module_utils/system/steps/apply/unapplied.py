"""What the earlier tasks of a run in check mode would have changed, for a module whose work depends on that."""

from __future__ import annotations

from typing import Any, Iterable, Mapping

from ....base.host import Host
from ....base.overlay import Overlay
from .files import Entry, converge

# The controller fills it in: see plugin_utils/run_log.py.
UNAPPLIED_OPTION = {"unapplied": {"type": "dict", "default": {}}}


def with_files(host: Host, files: Iterable[Mapping[str, Any]]) -> Host:
    """The machine as it would be with these entries of the module `node_files`."""
    overlay = Overlay(host)
    entries = [
        Entry(each["path"], each["content"].encode() if "content" in each else None, each.get("link", ""))
        for each in files
    ]
    converge(overlay, entries, check_mode=False)
    return overlay
