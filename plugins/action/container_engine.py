"""Reads an engine's files from the node, plans here, and goes back only when there is something to do."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils.ansible_front import diff
from ..module_utils.base.actions import as_result
from ..module_utils.base.errors import NodeError
from ..module_utils.concerns.toolkit import actions
from ..module_utils.concerns.toolkit.catalog import DOCKER, KINDS, RESTART_POLICIES
from ..module_utils.concerns.toolkit.engines import change
from ..module_utils.concerns.toolkit.engines.apply import OVERTAKEN, Outcome
from ..module_utils.concerns.toolkit.engines.request import EngineOptions, Request
from ..plugin_utils import installed
from ..plugin_utils.engines import request_from, toml, unprinted
from ..plugin_utils.recording import recorded

OPTIONS = {
    "engine": {"type": "str", "choices": list(KINDS), "required": True},
    "state": {"type": "str", "choices": ["present", "absent", "restored"], "default": "present"},
    "default_runtime": {"type": "bool", "default": False},
    "cdi": {"type": "bool", "default": False},
    "settings": {"type": "dict", "default": {}},
    "restart": {"type": "str", "choices": list(RESTART_POLICIES), "default": "when_idle"},
    "toolkit_changed": {"type": "bool", "default": False},
}


class NodeFailedError(Exception):
    """Carries the module's own result."""


class ActionModule(ActionBase):
    def _on_node(self, **arguments: Any) -> dict[str, Any]:
        arguments["engine"] = self._name
        if "change" in arguments:
            result = dict(self._execute_module("gpunode.core.node_engine", arguments, task_vars=self._task_vars))
        else:
            result = installed.query(self, "node_engine", arguments, self._task_vars)
        result.pop("invocation", None)
        if result.get("failed"):
            raise NodeFailedError(result)
        return result

    def _request(self, options: EngineOptions) -> Request:
        seen = self._on_node()
        # In check mode, an earlier task may be about to install it.
        if not seen["runtime"] and not self._task.check_mode:
            change.require_harmless_without_toolkit(self._name, options)
        return request_from(seen, options, lambda pattern: self._on_node(find=[pattern])["found"])

    def _configure(self, options: EngineOptions) -> dict[str, Any]:
        if options.settings and self._name != DOCKER:
            raise NodeError("settings are for Docker's daemon.json, and no other engine takes them.")
        request, revived = self._request(options), False
        if request.engine.restart_cut_short and not self._task.check_mode:
            revived = self._on_node(change=change.pack(change.Job(change.Change(), {})))["restarted"]
            request = self._request(options)
        engine, planned, behind = request.engine, change.plan(request, toml), change.is_behind(request)
        before = {path: request.data(path) for path in planned.files}
        due = engine.running and (bool(planned.files) or behind)
        outcome = asdict(Outcome(restart_due=due))
        writes = not self._task.check_mode and (planned.files or (due and not engine.restart_due))
        if writes or (due and options.restart != "never"):
            job = change.Job(planned, before, options.present, behind, options.restart)
            done = self._on_node(change=change.pack(job))
            outcome = {key: done[key] for key in outcome}
        outcome["restarted"] |= revived
        result = {"changed": bool(planned.files) or outcome["restarted"], "paths": list(planned.files), **outcome}
        awaits_drain = self._task_vars.get("__gpunode_common_plan", {}).get("awaits_drain", False)
        result.update(as_result(actions.of_engine(engine, planned.files, outcome, awaits_drain)))
        if self._task.diff:
            result["diff"] = [diff(path, *sides) for path, sides in planned.shown.items()]
        if notice := change.restart_notice(self._name, outcome, self._task.check_mode):
            self._display.warning(f"{self._task_vars['inventory_hostname']}: {notice}")
        return result

    def _configure_afresh(self, options: EngineOptions) -> dict[str, Any]:
        """Configure, and once more if another run got in first: the node is not locked while the plan is made here."""
        try:
            return self._configure(options)
        except NodeFailedError as failure:
            if not str(failure.args[0].get("msg")).startswith(OVERTAKEN):
                raise
        return self._configure(options)

    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        __, given = self.validate_argument_spec(OPTIONS)
        self._name, self._task_vars = given.pop("engine"), task_vars
        try:
            state = given.pop("state")
            options = EngineOptions(present=state == "present", ours_only=state == "restored", **given)
            with unprinted(self._connection):
                return recorded(self._task, task_vars, self._configure_afresh(options))
        except NodeFailedError as failure:
            return dict(failure.args[0])
        except NodeError as error:
            return {"failed": True, "msg": str(error)}
        finally:
            self._remove_tmp_path(self._connection._shell.tmpdir)
