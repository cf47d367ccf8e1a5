"""What a run does to a node, in words. A module lists the same actions in check mode as in a real run."""

from __future__ import annotations

from dataclasses import asdict, replace
from typing import Any, Iterable

from .frozen import frozen

# These disturb running work. A plan lists the verbs in this order.
DISRUPTIVE = REBOOT, ERASE, DESTROY, RESET, DRAIN, INTERRUPT, REMOVE, REPLACE, STOP, RESTART = (
    "reboot",
    "erase",
    "destroy",
    "reset",
    "drain",
    "interrupt",
    "remove",
    "replace",
    "stop",
    "restart",
)
# What the run leaves to the operator.
DUE = REBOOT_DUE, RESTART_DUE, RESUME_DUE = "reboot due", "restart due", "resume due"
CHANGES = INSTALL, CHANGE, WRITE, DELETE = "install", "change", "write", "delete"
ROUTINE = REBUILD, RELOAD, UNLOAD, LOAD, CREATE, START, RESUME = (
    "rebuild",
    "reload",
    "unload",
    "load",
    "create",
    "start",
    "resume",
)
VERBS = (*DISRUPTIVE, *DUE, *CHANGES, *ROUTINE)

NODE = "the node"


@frozen
class Action:
    """Nodes with equal actions are listed together, so none holds a process's id or a GPU's UUID."""

    verb: str
    subject: str
    detail: str = ""
    certain: bool = True  # false where check mode cannot tell
    own_file: bool = False  # the subject is one of the collection's many units and settings

    def __str__(self) -> str:
        return f"{'' if self.certain else 'may '}{self.verb} {self.described}"

    @property
    def described(self) -> str:
        return f"{self.subject} ({self.detail})" if self.detail else self.subject


def as_result(actions: Iterable[Action]) -> dict[str, Any]:
    """The part of a module's result that the run's list is made from."""
    return {"actions": [asdict(each) for each in merged(actions)]}


def reboots_due(reasons: Iterable[str], certain: bool = True) -> list[Action]:
    return [Action(REBOOT_DUE, NODE, reason, certain) for reason in reasons]


def _is_settled_by(earlier: Action, later: Action) -> bool:
    if not later.certain:
        return False
    if later.verb == REBOOT:
        return earlier.verb in DUE
    if not earlier.certain and replace(earlier, certain=True) == later:
        return True
    return earlier.subject == later.subject and later.verb == RESTART and earlier.verb in (STOP, RESTART_DUE)


def merged(actions: Iterable[Action]) -> list[Action]:
    """Each action once. A stop and a later start are a restart, and what was due and then done is no longer due."""
    found: list[Action] = []
    for action in actions:
        was_down = any(each.verb in (STOP, RESTART) and each.subject == action.subject for each in found)
        later = replace(action, verb=RESTART) if action.verb == START and was_down else action
        if later.verb == REBOOT and later in found:  # each activation in check mode foresees the same one
            continue
        found = [each for each in found if not _is_settled_by(each, later)]
        if later not in found and replace(later, certain=True) not in found:
            found.append(later)
    return found
