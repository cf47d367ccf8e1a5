"""Plans on the controller, so that a refusal costs no round trip and comes before any change.

All roles are planned in one task, since each task costs a fork for every node.
"""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils.base.errors import NodeError
from ..module_utils.base.redact import scrubbed
from ..module_utils.registry.concerns import CONCERNS
from ..module_utils.workflows.provision import schedule
from ..plugin_utils import run_plan
from ..plugin_utils.planning import Planner
from ..plugin_utils.play import Play


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        try:
            return {"changed": False, **self._plan(self._task.args, task_vars)}
        except NodeError as error:
            return {"failed": True, "msg": scrubbed(str(error))}

    def _plan(self, given: dict[str, Any], task_vars: Any) -> dict[str, Any]:
        found, play = task_vars["ansible_facts"]["gpunode"], Play(task_vars, self._templar, self._loader)
        in_place, former = found.get("in_place", {}), given.get("former")
        planner = Planner(found, play, play.read_file, former and former["earlier"])
        planner.provided.update((former or given).get("provided", {}))
        if former:
            return run_plan.plan_again(planner, given["after"], former, in_place, given["roles"])
        if list(given["roles"]) != ["all"]:
            return run_plan.plan_run(planner, [each for each in CONCERNS if each.role in given["roles"]], [], in_place)
        chosen = schedule.chosen_by_tags(task_vars["ansible_run_tags"], task_vars["ansible_skip_tags"], self._task.tags)
        left_out = [each.role for each in schedule.provisioned() if each not in chosen]
        return run_plan.plan_run(planner, chosen, left_out, in_place)
