"""Asks each concern what the node has. No answer that rests on something unread is passed on."""

from __future__ import annotations

from functools import partial
from typing import Callable, TypeVar

from ...base.errors import NodeError, crash
from ...base.host import Host
from ...base.redact import scrubbed
from ...base.shown import Adoption, Description
from ...base.unreadable import DENIED, AccessTracker
from ...node_state import State
from ...registry.concerns import CONCERNS
from . import gpus

T = TypeVar("T")
MOST_REASONS = 3


def _asked(state: State, ask: Callable[[State], T]) -> tuple[T | None, str]:
    """The answer, or why there is none."""
    tracker = AccessTracker(state, state.gaps)
    answer, reason = None, ""
    try:
        answer = ask(tracker.state)
    except NodeError as error:
        reason = str(error)
    except Exception as error:  # the other concerns are still worth showing
        reason = crash(error)
    if gaps := tracker.met():
        advice = " Run as root." if any(gap.cause == DENIED for gap in gaps) else ""
        reason = f"{'; '.join(list(dict.fromkeys(gap.detail for gap in gaps))[:MOST_REASONS])}.{advice}"
    return (None, scrubbed(reason)) if reason else (answer, "")


def descriptions(host: Host, state: State) -> dict[str, Description]:
    """By the concern's name, after those of the GPUs."""
    hooks: dict[str, Callable[[State], Description | None]] = {gpus.NAME: gpus.describe}
    hooks.update({each.name: partial(each.describe, host) for each in CONCERNS})
    found = {}
    for name, hook in hooks.items():
        answer, reason = _asked(state, hook)
        if answer or reason:
            found[name] = answer or Description((), None, reason)
    return found


def adoptions(host: Host, state: State) -> tuple[dict[str, Adoption], dict[str, str]]:
    """By the concern's name: its variables, and why it has none if it was not seen."""
    asked = {each.name: _asked(state, partial(each.adopt, host)) for each in CONCERNS}
    return (
        {name: answer for name, (answer, __) in asked.items() if answer},
        {name: reason for name, (__, reason) in asked.items() if reason},
    )
