"""Returns a stored result, as if the host had just sent it."""

import json
from pathlib import Path

from ansible.plugins.action import ActionBase


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp=None, task_vars=None):
        return json.loads(Path(self._task.args["folder"], task_vars["inventory_hostname"]).read_text())
