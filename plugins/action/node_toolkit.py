"""Runs the module, and adds what it did to the run's list."""

from __future__ import annotations

from typing import Any

from ..plugin_utils import packing
from ..plugin_utils.recording import RecordingAction


class ActionModule(RecordingAction):
    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        with packing.ahead(
            self, packing.after_packages(task_vars) if self._task.args.get("install") else [], task_vars
        ):
            return super().run(tmp, task_vars)
