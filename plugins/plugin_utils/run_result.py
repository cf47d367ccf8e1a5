"""The fact `gpunode_result`, which docs/guides/own-playbooks.md describes."""

from __future__ import annotations

from typing import Any, Sequence

from ..module_utils.base import actions as verbs
from ..module_utils.base.actions import Action
from ..module_utils.node_state import State
from ..module_utils.workflows.provision.activation import reboot_reasons as reasons_of

FACT = "gpunode_result"
SKIPPED, UNCHECKED = "skipped", "unchecked"


def as_fact(actions: Sequence[Action], verdict: str, reboot_reasons: Sequence[str] | None = None) -> dict[str, Any]:
    """The doctor's `reboot_reasons`, where it has run, are more recent than those among the actions."""
    if reboot_reasons is None:
        reboot_reasons = [each.detail for each in actions if each.verb == verbs.REBOOT_DUE]

    def subjects(verb: str) -> list[str]:
        return list(dict.fromkeys(each.subject for each in actions if each.verb == verb and each.certain))

    in_order = sorted(
        (each for each in actions if each.verb not in verbs.DUE), key=lambda each: verbs.VERBS.index(each.verb)
    )
    result = {
        "verdict": verdict,
        "changed": bool(in_order),
        "actions": list(map(str, in_order)),
        "restarted": subjects(verbs.RESTART),
        "restart_due": subjects(verbs.RESTART_DUE),
        "rebooted": bool(subjects(verbs.REBOOT)),
        "reboot_due": bool(reboot_reasons),
        "reboot_reasons": list(reboot_reasons),
    }
    return {FACT: result}


def still_due(state: State) -> dict[str, Any]:
    """An entry for the log as a role begins, since the play may have rebooted the node or restarted an engine."""
    restarted = (each.unit for each in state.engine_details.values() if not each.restart_due)
    outdates = [(verbs.REBOOT_DUE, verbs.NODE), *((verbs.RESTART_DUE, unit) for unit in restarted)]
    return {"outdates": outdates, **verbs.as_result(verbs.reboots_due(reasons_of(state)))}
