"""Looks at a node, plans, and verifies it in one task and one execution, if it turns out that nothing is to change.

Most runs of a fleet are such runs, and each task costs a fork for every node. This is only a short cut: wherever
anything differs, is refused or fails, the phases run and say so.
"""

from __future__ import annotations

import contextlib
import gc
from typing import Any

from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.plugins.action import ActionBase

from ..module_utils.base import values
from ..module_utils.base.errors import NodeError
from ..module_utils.concerns.toolkit.config import translated
from ..module_utils.workflows.provision import schedule
from ..plugin_utils import engines, installed, run_end, run_plan, steady
from ..plugin_utils.planning import BY_NAME, Planner
from ..plugin_utils.play import Play, with_facts
from ..plugin_utils.run_log import RunLog


class ActionModule(ActionBase):
    def _arguments(self, task_vars: Any) -> dict[str, Any] | None:
        """None for a run that is not the whole of `provision` on a live node."""
        play = Play(task_vars, self._templar, self._loader)
        chosen = schedule.chosen_by_tags(task_vars["ansible_run_tags"], task_vars["ansible_skip_tags"], self._task.tags)
        with contextlib.suppress(AnsibleError):
            if chosen == schedule.provisioned() and values.text(play["gpunode_mode"]).lower() != "image":
                return {"driver_root": play["gpunode_driver_root"] or ""} if "gpunode_driver_root" in play else {}
        return None

    def _ask(self, arguments: dict[str, Any], task_vars: Any) -> dict[str, Any]:
        with engines.unprinted(self._connection) as hides_causes:
            try:
                return installed.ask(self, "steady", arguments, task_vars)
            except AnsibleConnectionFailure:
                if hides_causes:  # the phases try again, and say why
                    return {}
                raise

    def _idle_plan(self, answer: dict[str, Any], task_vars: Any) -> dict[str, Any] | None:
        found = answer["facts"]
        play = Play(with_facts(task_vars, found), self._templar, self._loader)
        with contextlib.suppress(NodeError, AnsibleError):
            planner = Planner(found, play, play.read_file)
            planner.validate(BY_NAME[schedule.NODE])
            run = run_plan.plan_run(planner, schedule.provisioned(), [], found["in_place"])
            toolkit = translated(planner.variables(BY_NAME[steady.TOOLKIT])) if steady.TOOLKIT in run["plans"] else {}
            if steady.changes_nothing(run, answer, toolkit.get("docker_settings")):
                return run
        return None

    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        gc.freeze()  # or a search for garbage would make this fork copy the facts of the whole fleet
        arguments = self._arguments(task_vars)
        answer = {} if arguments is None else self._ask(arguments, task_vars)
        if "facts" not in answer:
            return {"changed": False, "looked": False, "steady": False}
        doctor = answer.get("doctor")
        run = doctor and not doctor["blocking"] and self._idle_plan(answer, task_vars)
        if not doctor or not run:
            return {"changed": False, "looked": True, "steady": False, "ansible_facts": {"gpunode": answer["facts"]}}
        log = RunLog(task_vars["inventory_hostname"])
        log.begin(afresh=True)
        summary, facts = run_end.verified(log, doctor, run["kept"], self._task.check_mode)
        for name in steady.with_tasks(run):
            facts.update(answer["in_effect"].get(name, {}))
        state = {name: value for name, value in answer["facts"].items() if name not in ("kept", "in_place")}
        facts["gpunode"] = {**state, **answer["further_facts"]}
        return {"changed": False, "steady": True, "summary": [*run["notes"], *summary], "ansible_facts": facts}
