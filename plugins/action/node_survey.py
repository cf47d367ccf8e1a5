"""Validates and plans `provision`'s roles in one task, since each task costs a fork for every node."""

from __future__ import annotations

from typing import Any

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible.plugins.action import ActionBase

from ..module_utils.errors import NodeError
from ..module_utils.redact import scrubbed
from ..plugin_utils import planning, survey
from ..plugin_utils.concerns import ROLE_OF


def _validate(planner: planning.Planner, role: str) -> None:
    """As Ansible does when the role is used alone."""
    errors = ArgumentSpecValidator(planning.options(role)).validate(planner.given(role)).error_messages
    if errors:
        raise NodeError("\n".join([f"Validation of the arguments of {role} failed:", *errors]))


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        node, driver, wishes = (self._task.args[name] for name in ("node", "driver", "wishes"))
        planner = planning.Planner(task_vars, self._templar.template)
        in_place = task_vars["ansible_facts"]["gpunode"].get("in_place", {})

        def plan(concern: str) -> dict[str, Any]:
            own = driver["variables"] if concern == "fabric_packages" else wishes.get(concern, {})
            return planner.plan(concern, {**node["shared"], **own})

        try:
            for concern in survey.CONCERNS:
                _validate(planner, ROLE_OF[concern])
            return {"changed": False, **survey.survey(plan, node, driver, in_place)}
        except NodeError as error:
            return {"failed": True, "msg": scrubbed(str(error))}
