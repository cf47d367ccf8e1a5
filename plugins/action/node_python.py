"""Installs a Python that can run modules, with nothing but the node's shell."""

from __future__ import annotations

import json
import shlex
from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils.base.errors import NodeError
from ..module_utils.base.redact import scrubbed
from ..module_utils.concerns.node.plan import proxy_environment


class ActionModule(ActionBase):
    _supports_check_mode = False

    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        given = self.validate_argument_spec({"proxy_environment": {"type": "json"}})[1]
        try:
            proxy = proxy_environment(json.loads(given["proxy_environment"] or "{}"))
        except NodeError as error:
            return {"failed": True, "msg": str(error)}
        exports = [shlex.join(["export", f"{name}={value}"]) for name, value in proxy.items()]
        directory = self._make_tmp_path()
        try:
            script = self._connection._shell.join_path(directory, "install.sh")
            self._transfer_data(script, "\n".join([*exports, "exec dnf --assumeyes install python3.12", ""]))
            done = self._low_level_execute_command(shlex.join(["/bin/sh", script]))
        finally:
            self._remove_tmp_path(directory)
        if done["rc"]:
            return {"failed": True, "msg": scrubbed(f"dnf failed: {done['stdout']}{done['stderr']}")}
        return {"changed": True}
