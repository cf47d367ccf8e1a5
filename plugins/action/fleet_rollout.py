"""The decisions of a rolling upgrade or patch, made on the controller from what the play's hosts have registered."""

from __future__ import annotations

from dataclasses import asdict, replace
from typing import Any, Iterable

from ansible.plugins.action import ActionBase

from ..module_utils.base.changes import RemoveFile, WriteFile
from ..module_utils.base.errors import NodeError
from ..module_utils.concerns.mig.catalog import DRAINED
from ..module_utils.workflows.provision import facts
from ..plugin_utils.play import Play
from ..plugin_utils.rollout import acceptance, config, mig, schedule, shards, text
from ..plugin_utils.rollout.node import REGISTER, Node

NOT_IN_STEP = ("free", "host_pinned")


class ActionModule(ActionBase):
    _requires_connection = False

    def _nodes(self, names: Iterable[str]) -> list[Node]:
        present, hostvars = set(self.variables["ansible_play_hosts"]), self.variables["hostvars"]
        kind = self._own().kind  # a variable of the play's, which no host has
        return [replace(Node.of(name, name in present, hostvars[name]), kind=kind) for name in names]

    def _fleet(self) -> list[Node]:
        """The nodes in the order in which the play runs them, and then those that have dropped out."""
        return self._nodes(
            dict.fromkeys(self.variables["ansible_play_batch"] + self.variables["ansible_play_hosts_all"])
        )

    def _own(self) -> Node:
        return Node.of(self.variables["inventory_hostname"], True, self.variables)

    def check_play(self, given: dict[str, Any]) -> dict[str, Any]:
        play = self._task.get_play()
        if play.serial or play.strategy.endswith(NOT_IN_STEP):
            raise NodeError(
                f"gpunode_{self._own().kind} makes its own batches. Use it with the linear strategy, and no `serial`."
            )
        if refusal := shards.refusal(self.variables):
            raise NodeError(refusal)
        return {}

    def config(self, given: dict[str, Any]) -> dict[str, Any]:
        state = facts.restore(self.variables["ansible_facts"]["gpunode"])
        node, directories = self._own(), config.places_of_files(self.variables)
        cleaned = config.read(state, given["variables"], node.needed, directories, node.plan.get("work_sources", ()))
        patience = Play(self.variables, self._templar, self._loader).get("gpunode_accept_timeout", "")
        return {
            **cleaned,
            "accept_timeout": acceptance.timeout(cleaned["accept"], patience),
            **acceptance.hold(state, node.kind, cleaned["scheduler"]),
            "host": cleaned["host"] or node.name,
        }

    def check_acceptance(self, given: dict[str, Any]) -> dict[str, Any]:
        acceptance.require_possible(facts.restore(self.variables["ansible_facts"]["gpunode"]), self._own())
        return {}

    def acceptance(self, given: dict[str, Any]) -> dict[str, Any]:
        acceptance.require_passed(self.variables[f"{REGISTER}accepted"])
        return {}

    def suspicion(self, given: dict[str, Any]) -> dict[str, Any]:
        return {"suspect": acceptance.is_suspect(self._own())}

    def names(self, given: dict[str, Any]) -> dict[str, Any]:
        node = self._own()
        return {"names": config.names_for(node.rollout["node_name"], given["hostname"], node.name)}

    def schedule(self, given: dict[str, Any]) -> dict[str, Any]:
        nodes = self._fleet()
        built = schedule.build(nodes)
        unresolved = [
            node.name for node in nodes if node.is_waiting and node.target_is_unresolved and not built["stop"]
        ]
        return {**built, "unresolved": unresolved, "summary": text.plan(built, nodes)}

    def _stop(self) -> str:
        return str(
            self.variables[f"{REGISTER}schedule"]["stop"] or self.variables[f"{REGISTER}budget_check"].get("stop", "")
        )

    def check_budget(self, given: dict[str, Any]) -> dict[str, Any]:
        built = self.variables[f"{REGISTER}schedule"]
        earlier = (name for batch in built["batches"][: given["batch"]] for name in batch)
        return {"stop": self._stop() or schedule.stop_before(built, self._nodes(earlier))}

    def fitness(self, given: dict[str, Any]) -> dict[str, Any]:
        node = self._own()
        return {"fit": node.is_fit, "reason": "" if node.is_fit else node.reason}

    def mig_drain(self, given: dict[str, Any]) -> dict[str, Any]:
        node = self._own()
        drain = mig.decide(node, self.variables["ansible_facts"]["gpunode"]["pending"]["mig_drain"])
        flag = WriteFile(DRAINED, f"{node.rollout.get('scheduler')}\n")
        return {**asdict(drain), "flag": asdict(flag), "no_flag": asdict(RemoveFile(DRAINED))}

    def mig_fitness(self, given: dict[str, Any]) -> dict[str, Any]:
        doctor, written = self.variables[f"{REGISTER}mig_doctor"], self.variables.get("__slurm_gres_file", {})
        is_ours = "restart_due" in written and self.variables["__gpunode_common_plan"]["plans"].get("gres", {}).get(
            "config"
        )
        state = facts.restore(self.variables["ansible_facts"]["gpunode"])
        verdict = mig.fitness(state, doctor, self._own(), written if is_ours else {})
        return {**asdict(verdict), "fit": not verdict.reason}

    def mig_failure(self, given: dict[str, Any]) -> dict[str, Any]:
        if (judged := self.variables[f"{REGISTER}fitness"]).get("reason"):
            return dict(judged)
        verdict = mig.after_failure(self._own(), self.variables[f"{REGISTER}mig"]["earlier"], self.variables)
        return {**asdict(verdict), "fit": not verdict.reason}

    def report(self, given: dict[str, Any]) -> dict[str, Any]:
        nodes = self._fleet()
        stop = self._stop()
        # A refusal of the whole rollout is no node's fault, and must fail the run all the same.
        blameless = stop and not any(node.has_failed for node in nodes)
        return {
            "summary": text.report(stop, nodes),
            "nodes": {node.name: node.outcome[0] for node in nodes},
            "failures": {
                node.name: node.errors or stop for node in nodes if node.has_failed or (blameless and node.is_waiting)
            },
        }

    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        self.variables = task_vars
        steps = (self.check_play, self.config, self.names, self.schedule, self.check_budget, self.fitness, self.report)
        of_acceptance = (self.check_acceptance, self.acceptance, self.suspicion)
        of_mig = (self.mig_drain, self.mig_fitness, self.mig_failure)
        by_name = {step.__name__: step for step in (*steps, *of_acceptance, *of_mig)}
        __, given = self.validate_argument_spec(
            {
                "step": {"type": "str", "choices": list(by_name), "required": True},
                "variables": {"type": "dict", "default": {}},
                "hostname": {"type": "str", "default": ""},
                "batch": {"type": "int", "default": 0},
            }
        )
        try:
            return {"changed": False, **by_name[given["step"]](given)}
        except NodeError as error:
            return {"failed": True, "msg": str(error)}
