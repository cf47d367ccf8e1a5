"""Renders a plan's files on the controller and converges them all in one execution."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils.base import changes
from ..plugin_utils import rendering


class ActionModule(ActionBase):
    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        files = [rendering.for_module(changes.from_data(each)) for each in self._task.args["files"]]
        return dict(self._execute_module("gpunode.core.node_files", {"files": files}, task_vars=task_vars))
