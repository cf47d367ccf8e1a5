"""Adds to the run's list what no module of ours reports."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils.base.actions import VERBS, Action, as_result
from ..plugin_utils.recording import recorded

ACTION = {
    "verb": {"type": "str", "choices": list(VERBS), "required": True},
    "subject": {"type": "str", "required": True},
    "detail": {"type": "str", "default": ""},
    "certain": {"type": "bool", "default": True},
}


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        options = {"actions": {"type": "list", "elements": "dict", "options": ACTION, "required": True}}
        actions = (Action(**each) for each in self.validate_argument_spec(options)[1]["actions"])
        return recorded(self._task, task_vars, {"changed": False, **as_result(actions)})
