"""Adds the actions in a module's result to the log of the run."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import normal

from .run_log import RunLog


def recorded(task: Any, task_vars: Any, result: dict[str, Any]) -> dict[str, Any]:
    """Returns the result. A trial before the run counts for nothing, and neither does a task of the user's own."""
    actions, unapplied = result.get("actions"), result.pop("unapplied", None)
    is_trial = list(task.changed_when) == [False]
    if actions and not is_trial and task_vars.get("ansible_collection_name") == "gpunode.core":
        RunLog(task_vars["inventory_hostname"]).add(actions=actions, unapplied=unapplied)
    return result


class RecordingAction(normal.ActionModule):
    takes_unapplied = False  # the module has that option

    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        if self.takes_unapplied and self._task.check_mode:
            self._task.args["unapplied"] = RunLog(task_vars["inventory_hostname"]).unapplied()
        return recorded(self._task, task_vars, dict(super().run(tmp, task_vars)))
