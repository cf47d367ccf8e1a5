"""Options of the toolkit's config.toml, as `nvidia-ctk config --set` takes them."""

from __future__ import annotations

import re
from typing import Any, Iterator

from ...errors import NodeError
from .. import values

NAME = "nvidia_container_toolkit_config"
MAX_NESTING = 8


def _text(key: str, value: Any, pattern: str, expected: str) -> str:
    """The refusal does not quote the value, which may be a secret."""
    text = values.text(value)
    if isinstance(value, (dict, list)) or not re.fullmatch(pattern, text):
        raise NodeError(f"In {NAME}, {key} must be {expected}.")
    return text


def _value(key: str, value: Any) -> str | None:
    """nvidia-ctk splits any value at commas, and a list at colons. None removes the option."""
    if value is None or value == []:
        return None
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list):
        plain = "a list of texts without commas or colons"
        return ":".join(_text(key, each, r"[^,:\x00-\x1f]+", plain) for each in value)
    return _text(key, value, r"[^,\x00-\x1f]*", "one line without commas")


def flattened(given: Any, prefix: str = "") -> Iterator[tuple[str, str | None]]:
    """From nested mappings or dotted keys."""
    if not isinstance(given, dict) or prefix.count(".") > MAX_NESTING:
        raise NodeError(f"{NAME} must be a mapping such as {{nvidia-container-runtime.log-level: debug}}.")
    for name, value in given.items():
        key = prefix + values.matching(f"A key of {NAME}", name, r"\w[\w.-]*", "the name of an option").lower()
        yield from flattened(value, f"{key}.") if isinstance(value, dict) else [(key, _value(key, value))]
