"""Variables as people type them, turned into clean values or a clear error."""

from __future__ import annotations

import posixpath
import re
from typing import Any, Sequence

from .errors import NodeError
from .redact import quoted

SWITCH = {
    **dict.fromkeys(("auto", "")),
    **dict.fromkeys(("true", "yes", "on", "1"), True),
    **dict.fromkeys(("false", "no", "off", "0"), False),
}
LOWEST_PCI_ID = 0x1000  # of a GPU that a supported driver runs


def text(value: object) -> str:
    return "" if value is None else str(value).strip()


def choice(name: str, value: object, allowed: Sequence[str]) -> str:
    cleaned = text(value).lower()
    if cleaned not in allowed:
        raise NodeError(f"{name} is {quoted(text(value))}, which is not known. Use one of: {', '.join(allowed)}.")
    return cleaned


def matching(name: str, value: object, pattern: str, expected: str) -> str:
    if not re.fullmatch(pattern, text(value), re.ASCII):
        raise NodeError(f"{name} is {quoted(text(value))}, but must be {expected}.")
    return text(value)


def switch(name: str, value: object) -> bool | None:
    """True or false, or None for auto and for no value."""
    cleaned = text(value).lower()
    if cleaned not in SWITCH:
        raise NodeError(f"{name} is {quoted(text(value))}, which is not known. Use one of: auto, true, false.")
    return SWITCH[cleaned]


def url(name: str, value: object) -> str:
    expected = "an http, https or file URL without a password"
    return matching(name, value, r"(https?|file)://[\w.~:/%+\[\]-]+", expected).rstrip("/")


def fingerprint(name: str, value: object) -> str:
    return matching(name, text(value).replace(" ", "").upper(), "[0-9A-F]{40}", "40 hex digits")


def items(value: Any) -> list[str]:
    """A list, or one text with commas."""
    parts = value if isinstance(value, (list, tuple)) else text(value).split(",")
    return list(dict.fromkeys(text(part) for part in parts if text(part)))


def id_items(value: Any) -> list[str]:
    """Items that may be PCI ids. YAML reads an unquoted 0x1EB8 as 7864, which is above any id of decimal digits."""
    parts = value if isinstance(value, (list, tuple)) else [value] if isinstance(value, int) else items(value)
    return items([f"{each:#x}" if isinstance(each, int) and each >= LOWEST_PCI_ID else each for each in parts])


def normal_path(path: str) -> str:
    """One spelling of an absolute path, or empty for none. normpath alone keeps two slashes at the start."""
    return path and posixpath.normpath("/" + path.lstrip("/"))


def driver_root(value: object) -> str:
    root = matching("gpunode_driver_root", value, r"(/[\w.+/-]*)?", "an absolute path of letters, digits and ._+-")
    return normal_path(root)


def optional_driver_root(value: object) -> str | None:
    """A driver root, or None for the one that the roles saved."""
    return None if value is None else driver_root(value)


def services(variable: str, value: Any) -> list[str]:
    names = (matching(variable, each, r"\w[\w:.@-]*", "a list of service names") for each in items(value))
    return list(dict.fromkeys(name if name.endswith(".service") else f"{name}.service" for name in names))


def consumers(value: Any) -> list[str]:
    return services("gpunode_consumers", value)
