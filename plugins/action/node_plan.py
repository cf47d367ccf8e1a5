"""Plans on the controller, so that a refusal costs no round trip and comes before any change."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils.errors import NodeError
from ..module_utils.redact import scrubbed
from ..plugin_utils.concerns import PLANS
from ..plugin_utils.planning import Planner


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        __, given = self.validate_argument_spec(
            {
                "concern": {"type": "str", "choices": list(PLANS), "required": True},
                "wishes": {"type": "dict", "default": {}},
                "shared": {"type": "dict", "default": {}},
            }
        )
        planner = Planner(task_vars, self._templar.template)
        try:
            return {"changed": False, **planner.plan(given["concern"], {**given["shared"], **given["wishes"]})}
        except NodeError as error:
            return {"failed": True, "msg": scrubbed(str(error))}
