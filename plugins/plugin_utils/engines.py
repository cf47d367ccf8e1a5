"""Turns what a node has read of a container engine into the request that the controller plans from."""

from __future__ import annotations

import base64
import contextlib
from typing import Any, Callable, Iterator, Mapping

from ansible.utils.display import Display

from ..module_utils.base.errors import NodeError
from ..module_utils.base.stored import Restorer
from ..module_utils.concerns.toolkit.engines.request import EngineOptions, Format, Request
from ..module_utils.concerns.toolkit.state import Docker, Engine


@contextlib.contextmanager
def unprinted(connection: Any) -> Iterator[bool]:
    """Keeps the node's answers, which have an engine's whole files, out of -vvv. Says whether it had to.

    Only then, since SSH also hides why it cannot connect. A connection has a play context of its own.
    """
    display, context = Display(), connection._play_context
    no_log, is_loud = context.no_log, max(display.verbosity, getattr(display, "log_verbosity", 0)) >= 3
    context.no_log = no_log or is_loud
    try:
        yield is_loud
    finally:
        context.no_log = no_log


def toml() -> Format:
    from .toml_text import HAS_TOMLKIT, TOML

    if not HAS_TOMLKIT:
        raise NodeError(
            "containerd and CRI-O are configured with the Python package tomlkit, which the controller lacks. "
            "Install it beside Ansible: `pip install tomlkit`, or `pipx inject ansible-core tomlkit`."
        )
    return TOML


def request_from(seen: Mapping[str, Any], options: EngineOptions, read: Callable[[str], Mapping[str, Any]]) -> Request:
    """`seen` is the result of `node_engine`. `read` gives its `found` for a pattern that it did not foresee."""
    found = dict(seen["found"])

    def find(pattern: str) -> dict[str, bytes]:
        if pattern not in found:
            found.update(read(pattern))
        for path, text in list(found[pattern].items()):
            found.setdefault(path, {path: text})
        return {path: base64.b64decode(text) for path, text in found[pattern].items()}

    runtime = seen["runtime"] or Request.runtime_path
    engine = Restorer().restore(Engine, seen["engine"])
    return Request(engine, options, find, runtime, Docker(**seen["docker"]), seen["in_use"])
