"""Ends a node's run: verifies the node if asked to, and makes the fact `gpunode_result`."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils.base.actions import DUE
from ..plugin_utils import installed, run_end, run_result, run_text
from ..plugin_utils.run_log import RunLog


class ActionModule(ActionBase):
    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        given, log = self._task.args, RunLog(task_vars["inventory_hostname"])
        actions = log.actions()
        if not given.get("verify"):
            log.add(end={"skip": "", "blocking": []})
            verdict = run_result.UNCHECKED if task_vars["__gpunode_common_plan"]["proceed"] else run_result.SKIPPED
            return {
                "changed": False,
                "summary": [],
                "blocking": [],
                "listed": run_text.of_node(log.actions(last_run=True)),
                "ansible_facts": run_result.as_fact(actions, verdict),
            }
        planned = [str(each) for each in actions if self._task.check_mode and each.certain and each.verb not in DUE]
        result = installed.query(self, "doctor_info", {**given["doctor"], "planned": planned}, task_vars)
        if result.get("failed"):
            return result
        summary, facts = run_end.verified(log, result, given.get("kept", ()), self._task.check_mode)
        return {**result, "summary": summary, "ansible_facts": {**result["ansible_facts"], **facts}}
