"""A node's state as Ansible facts, which get logged and cached.

The controller plans from these. So only other programs' words and repositories' addresses are masked: plans quote the
first and compare the second, and write neither. Names, paths and stored settings stay as they are.
"""

from __future__ import annotations

from dataclasses import fields, is_dataclass
from typing import Any, Callable, Mapping

from ...base import redact
from ...base.stored import Restorer
from ...node_state import State

# A field whose name ends so holds another program's message, or a command line.
FOREIGN_TEXT = ("error", "complaint", "detail", "unread", "command", "commands", "arguments", "disabled_by")
ADDRESSES = ("uri", "url")
# No plan reads these fields of the state.
ONLY_FOR_CHECKS = ("cuda", "next_boot", "setup", "health", "gres", "dcgm_metrics")

Change = Callable[[str], str]


def _change_for(field: str) -> Change | None:
    if field.endswith(FOREIGN_TEXT):
        return redact.scrubbed
    return redact.address if field in ADDRESSES else None


def _plain(value: Any, change: Change | None) -> Any:
    """The value as plain data. A change holds for every text within it."""
    if isinstance(value, str):
        return change(value) if change else value
    if isinstance(value, (tuple, list)):
        return [_plain(each, change) for each in value]
    if isinstance(value, dict):
        return {key: _plain(each, change) for key, each in value.items()}
    if is_dataclass(value):
        names = (field.name for field in fields(value))
        return {name: _plain(getattr(value, name), change or _change_for(name)) for name in names}
    return value


def as_facts(state: State) -> dict[str, Any]:
    """The value of `ansible_facts.gpunode`."""
    return {
        name: _plain(value, redact.scrubbed if name in ONLY_FOR_CHECKS else None) for name, value in vars(state).items()
    }


def restore(facts: Mapping[str, Any]) -> State:
    return Restorer().restore(State, facts)
