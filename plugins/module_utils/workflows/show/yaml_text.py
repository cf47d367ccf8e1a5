"""Variables as YAML for Ansible, written without a library, which a node need not have."""

from __future__ import annotations

import json
import re
from typing import Any, Mapping

TEMPLATE = re.compile(r"\{[{%#]|^#jinja2:")
# YAML reads these words as booleans or null.
PLAIN_KEY = re.compile("(?!(?:y|n|yes|no|on|off|true|false|null)$)[a-z][a-z0-9_]*")


def _quoted(text: str) -> str:
    # Not by JSON, whose surrogate pairs YAML does not join.
    escaped = re.sub(r'["\\]', r"\\\g<0>", text)
    return '"' + re.sub("[^ -~]", lambda found: f"\\U{ord(found[0]):08x}", escaped) + '"'


def _key(name: str) -> str:
    return name if PLAIN_KEY.fullmatch(name) else _quoted(name)


def flow(value: Any) -> str:
    """The value on one line. Text that Ansible would take for a template is marked so that it stays text."""
    if isinstance(value, str):
        return ("!unsafe " if TEMPLATE.search(value) else "") + _quoted(value)
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_key(name)}: {flow(each)}" for name, each in value.items()) + "}"
    if isinstance(value, (list, tuple)):
        return f"[{', '.join(map(flow, value))}]"
    return json.dumps(int(value) if isinstance(value, float) and value.is_integer() else value)


def mapping(variables: Mapping[str, Any]) -> list[str]:
    """A line for each variable, and for each entry of a list of mappings."""
    lines = []
    for name, value in variables.items():
        if isinstance(value, list) and any(isinstance(each, Mapping) for each in value):
            lines += [f"{_key(name)}:", *(f"  - {flow(each)}" for each in value)]
        else:
            lines.append(f"{_key(name)}: {flow(value)}")
    return lines


def comment(text: str) -> str:
    """One line, whatever the text holds: YAML has more line breaks than ASCII."""
    return f"# {re.sub('[^ -~]', '?', text)}"
