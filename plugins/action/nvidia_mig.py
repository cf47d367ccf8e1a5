"""Reads a mig-parted file here, where there is a YAML library, and hands the module a layout."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils.base.actions import STOP
from ..module_utils.base.errors import NodeError
from ..plugin_utils import mig_parted
from ..plugin_utils.recording import recorded
from ..plugin_utils.run_log import RunLog


class ActionModule(ActionBase):
    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        arguments = dict(self._task.args)
        if arguments.get("parted_file") and arguments.get("layout") is None:
            path = self._find_needle("files", arguments.pop("parted_file"))
            try:
                text = Path(path).read_text("utf-8")
                arguments["layout"] = mig_parted.converted(path, text, arguments.pop("parted_config", ""))
            except NodeError as error:
                return {"failed": True, "msg": str(error)}
            except (OSError, UnicodeError) as error:
                return {"failed": True, "msg": f"{path} cannot be read as UTF-8 text: {error}"}
        result = dict(self._execute_module("gpunode.core.nvidia_mig", arguments, task_vars=task_vars))
        if self._task.check_mode and "actions" in result:  # a daemon that the run has stopped by now needs no pause
            stopped = {each.subject for each in RunLog(task_vars["inventory_hostname"]).actions() if each.verb == STOP}
            result["actions"] = [each for each in result["actions"] if each["subject"] not in stopped]
        return recorded(self._task, task_vars, result)
