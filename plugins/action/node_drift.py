"""Finds how one node differs from the inventory: plans as `provision` does, and runs its modules in check mode.

It is one task, since each task costs a fork for every node. Only the differences stay in the controller's memory.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Mapping

from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.plugins.action import ActionBase

from ..module_utils.base import values
from ..module_utils.base.actions import RESTART, RESTART_DUE, Action
from ..module_utils.base.errors import NodeError
from ..module_utils.concerns.toolkit.config import translated
from ..module_utils.node_state import State
from ..module_utils.workflows.provision import facts, schedule
from ..plugin_utils import installed, rendering, run_plan
from ..plugin_utils.drift import difference, packages, trials
from ..plugin_utils.drift.difference import DIFFERS, NONE, NOT_PROVISIONED, UNKNOWN, Difference
from ..plugin_utils.fleet.report import error_of
from ..plugin_utils.planning import BY_NAME, Planner
from ..plugin_utils.play import Play, with_facts

# These start from the files that the run would have written.
TAKE_UNAPPLIED = ("node_activate", "node_dcgm")
# Nothing is applied. A plan that spares jobs, or keeps an upgrade's driver, would refuse and not say what differs.
UNHINDERED = {"gpunode_interrupt_jobs": True, "__nvidia_driver_for_upgrade": True}


class ActionModule(ActionBase):
    _found: list[Difference]
    _causes: list[str]  # why the comparison is not whole
    _unwritten: list[dict[str, Any]]  # the files that differ, for the modules that start from them

    def _succeeded(self, result: dict[str, Any]) -> dict[str, Any]:
        if result.get("failed"):
            raise NodeError(error_of(result))
        return result

    def _try(self, module: str, arguments: dict[str, Any]) -> dict[str, Any]:
        name = f"gpunode.core.{module}"
        if module != "container_engine":
            return self._succeeded(self._execute_module(name, arguments, task_vars=self._task_vars))
        task = self._task.copy()
        task.args = arguments
        action = self._shared_loader_obj.action_loader.get(
            name, task, self._connection, self._play_context, self._loader, self._templar, self._shared_loader_obj
        )
        return self._succeeded(action.run(task_vars=self._task_vars))

    def _actions(self, trial: trials.Trial) -> list[Action]:
        """One module's refusal does not hide what the others find."""
        unapplied = {"unapplied": {"files": self._unwritten}} if trial.module in TAKE_UNAPPLIED else {}
        try:
            return [
                Action(**each) for each in self._try(trial.module, {**trial.arguments, **unapplied}).get("actions", ())
            ]
        except NodeError as error:
            self._causes.append(str(error))
            return []

    def _compare_files(self, found: Mapping[str, Any], state: State, run: Mapping[str, Any]) -> None:
        checksums = found.get("in_place", {}).get("files", {})
        if not (planned := trials.files_in_doubt(run, checksums)):
            return
        files = list(map(rendering.for_module, planned))
        paths = self._try("node_files", {"files": files})["paths"]
        self._unwritten = [each for each in files if each["path"] in paths and "program" not in each]
        differing = [each for each in planned if each.path in paths]
        self._found += difference.of_files(differing, checksums, found["kept"]["records"], state)

    def _on_gpus(self, state: State, run: Mapping[str, Any], has_command: bool) -> list[trials.Trial]:
        """Those of the GPUs' trials that may find a change. One question rules out the others."""
        due = {} if run["shared"]["image"] else dict(trials.of_gpus(run))
        if due and state.smi.status != "ok":
            self._causes.append("The GPUs do not answer, so what is set on them was not compared.")
            return []
        if not due or not has_command or self._unwritten:  # else the stored configs are the declared ones
            return list(due.values())
        answer = installed.ask(self, "in_effect", {"driver_root": run["shared"]["driver_root"]}, self._task_vars)
        return [each for name, each in due.items() if name not in answer.get("in_effect", ())]

    def _compare(self) -> None:
        play = Play(self._task_vars, self._templar, self._loader)
        root = {"driver_root": play["gpunode_driver_root"] or ""} if "gpunode_driver_root" in play else {}
        found = self._succeeded(installed.query(self, "gpu_facts", root, self._task_vars))["ansible_facts"]["gpunode"]
        variables = with_facts(self._task_vars, found)
        play = Play(variables, self._templar, self._loader)
        values.switch("gpunode_interrupt_jobs", play.get("gpunode_interrupt_jobs"))
        unhindered = Play({**variables, **UNHINDERED}, self._templar, self._loader)
        planner, in_place = Planner(found, unhindered, play.read_file), found.get("in_place", {})
        run, state = run_plan.plan_run(planner, schedule.provisioned(), [], in_place), facts.restore(found)
        if not run["proceed"]:
            return
        self._found += [*packages.differences(state, run["plans"]), *difference.of_undeclared(state, run)]
        self._compare_files(found, state, run)

        due = list(trials.of_packages(run))
        if activates := bool(self._unwritten) or not in_place.get("activated"):
            force = values.switch("gpunode_force_reload", play.get("gpunode_force_reload"))
            due.append(trials.of_activation(run, bool(force)))
        toolkit = run["plans"].get("toolkit", {})
        due += trials.of_configs(run, translated(planner.variables(BY_NAME["toolkit"])) if toolkit else {}, activates)
        due += self._on_gpus(state, run, has_command=bool(in_place))

        actions: list[Action] = []
        for trial in due:
            # An engine that runs with its former config differs also while its containers put the restart off.
            restarts = trial.module == "container_engine" and toolkit["restart"] != "never"
            listed = self._actions(trial)
            actions += (
                replace(each, verb=RESTART) if restarts and each.verb == RESTART_DUE else each for each in listed
            )
        self._found += difference.of_actions(actions, beside_others=bool(self._unwritten))

    def _drift(self, doctor: Mapping[str, Any]) -> dict[str, Any]:
        if not doctor["provisioned"]:
            return difference.as_result(NOT_PROVISIONED)
        if not doctor["as_root"]:
            return difference.as_result(UNKNOWN, cause="Only root can compare a node with the inventory.")
        try:
            self._compare()
        except AnsibleConnectionFailure:
            raise
        except (NodeError, AnsibleError) as error:  # the latter is a variable that cannot be evaluated
            self._causes.append(str(error))
        finally:
            self._remove_tmp_path(self._connection._shell.tmpdir)
        status = DIFFERS if self._found else UNKNOWN if self._causes else NONE
        return difference.as_result(status, self._found, " ".join(dict.fromkeys(self._causes)))

    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        given = self.validate_argument_spec({"registered": {"type": "str", "required": True}})[1]
        # Whatever the task says. With `changed_when`, no module's actions count as a run's.
        self._task.check_mode, self._task.diff, self._task.changed_when = True, False, [False]
        self._task_vars = task_vars
        self._found, self._causes, self._unwritten = [], [], []
        return {"changed": False, "drift": self._drift(task_vars[given["registered"]])}
