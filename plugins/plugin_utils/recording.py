"""Adds the actions in a module's result to the log of the run."""

from __future__ import annotations

from typing import Any, Sequence

from ansible.plugins.action import normal

from . import run_result
from .run_log import RunLog


def recorded(
    task: Any, task_vars: Any, result: dict[str, Any], outdates: Sequence[tuple[str, str]] = ()
) -> dict[str, Any]:
    """Returns the result. A trial before the run counts for nothing, and neither does a task of the user's own."""
    actions, unapplied = result.get("actions"), result.pop("unapplied", None)
    counts = list(task.changed_when) != [False] and task_vars.get("ansible_collection_name") == "gpunode.core"
    if not counts or actions is None or not (actions or unapplied or outdates):
        return result
    log = RunLog(task_vars["inventory_hostname"])
    log.add(actions=actions, unapplied=unapplied, outdates=outdates)
    # At once, for the `rescue` of a play in which a later task fails.
    verdict = task_vars["ansible_facts"].get(run_result.FACT, {}).get("verdict", run_result.UNCHECKED)
    return {
        **result,
        "ansible_facts": {**result.get("ansible_facts", {}), **run_result.as_fact(log.actions(), verdict)},
    }


class RecordingAction(normal.ActionModule):
    takes_unapplied = False  # the module has that option
    outdates: Sequence[tuple[str, str]] = ()  # the kinds of action that each of its results lists in full

    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        if self.takes_unapplied and self._task.check_mode:
            self._task.args["unapplied"] = RunLog(task_vars["inventory_hostname"]).unapplied()
        return recorded(self._task, task_vars, dict(super().run(tmp, task_vars)), self.outdates)
