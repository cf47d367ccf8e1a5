"""Renders a plan's files on the controller and converges them all in one execution."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils.base import changes
from ..plugin_utils import rendering
from ..plugin_utils.recording import recorded


class ActionModule(ActionBase):
    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        files = [rendering.for_module(changes.from_data(each)) for each in self._task.args["files"]]
        result = dict(self._execute_module("gpunode.core.node_files", {"files": files}, task_vars=task_vars))
        if self._task.check_mode:  # what follows does not depend on the command, which is large
            unwritten = [each for each in files if each["path"] in result.get("paths", ()) and "program" not in each]
            result["unapplied"] = {"files": unwritten}
        return recorded(self._task, task_vars, result)
