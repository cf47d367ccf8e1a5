"""The fact `gpunode_result`, which docs/guides/own-playbooks.md describes."""

from __future__ import annotations

from typing import Any, Sequence

from ..module_utils.base import actions as verbs
from ..module_utils.base.actions import Action

SKIPPED, UNCHECKED = "skipped", "unchecked"


def as_fact(actions: Sequence[Action], verdict: str, reboot_reasons: Sequence[str] = ()) -> dict[str, Any]:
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
    return {"gpunode_result": result}
