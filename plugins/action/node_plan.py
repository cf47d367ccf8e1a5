"""Plans on the controller, so that a refusal costs no round trip and comes before any change.

All roles are planned in one task, since each task costs a fork for every node.
"""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils.base import values
from ..module_utils.base.errors import NodeError
from ..module_utils.base.redact import scrubbed
from ..module_utils.registry.concerns import CONCERNS
from ..module_utils.workflows.provision import facts, schedule
from ..plugin_utils import run_plan, run_result
from ..plugin_utils.planning import Planner
from ..plugin_utils.play import Play
from ..plugin_utils.run_log import RunLog


def _drains(run: dict[str, Any]) -> bool:
    return bool(run["plans"].get("mig", {}).get("drain"))


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        given, log = self._task.args, RunLog(task_vars["inventory_hostname"])
        is_alone = not given.get("former") and list(given["roles"]) != ["all"]
        if not given.get("former"):
            log.begin(afresh=not is_alone)
        try:
            run = self._plan_with_drain(given, task_vars)
        except NodeError as error:
            return {"failed": True, "msg": scrubbed(str(error))}
        # In check mode the node does not show what the roles before this one would have made due.
        is_current = not self._task.check_mode or not log.actions()
        if is_alone and is_current and run["proceed"] and not run["shared"]["image"]:
            log.add(**run_result.still_due(facts.restore(task_vars["ansible_facts"]["gpunode"])))
        if run["skip"]:
            log.add(end={"skip": run["skip"], "blocking": []})
        # Until the run's end replaces it, so that no earlier or cached result is taken for this run's.
        so_far = run_result.as_fact(log.actions(), run_result.SKIPPED if run["skip"] else run_result.UNCHECKED)
        return {"changed": False, **run, "ansible_facts": so_far}

    def _plan_with_drain(self, given: dict[str, Any], task_vars: Any) -> dict[str, Any]:
        """A node that is to be drained is planned without regard to its jobs, and strictly once it is drained.

        Only check mode acts on a plan that `awaits_drain`.
        """
        if former := given.get("former"):
            drained = given.get("drained", _drains(former))
            return self._plan(given, {**task_vars, "nvidia_mig_drain": drained})
        play = Play(task_vars, self._templar, self._loader)
        if values.switch("nvidia_mig_drain", play.get("nvidia_mig_drain")):
            values.switch("gpunode_interrupt_jobs", play.get("gpunode_interrupt_jobs"))  # or only after the drain
            run = self._plan(given, {**task_vars, "gpunode_interrupt_jobs": True})
            if _drains(run):
                return {**run, "awaits_drain": True}
        return self._plan(given, task_vars)

    def _plan(self, given: dict[str, Any], task_vars: Any) -> dict[str, Any]:
        found, play = task_vars["ansible_facts"]["gpunode"], Play(task_vars, self._templar, self._loader)
        in_place, former = found.get("in_place", {}), given.get("former")
        planner = Planner(found, play, play.read_file, former and former["earlier"])
        planner.provided.update((former or given).get("provided", {}))
        if former and "drained" in given:
            planned = [each for each in CONCERNS if each.name in former["plans"] and each.name != schedule.NODE]
            return run_plan.plan_run(planner, planned, former["left_out"], in_place)
        if former:
            return run_plan.plan_again(planner, given["after"], former, in_place, given["roles"])
        if list(given["roles"]) != ["all"]:
            return run_plan.plan_run(planner, [each for each in CONCERNS if each.role in given["roles"]], [], in_place)
        chosen = schedule.chosen_by_tags(task_vars["ansible_run_tags"], task_vars["ansible_skip_tags"], self._task.tags)
        left_out = [each.role for each in schedule.provisioned() if each not in chosen]
        return run_plan.plan_run(planner, chosen, left_out, in_place)
