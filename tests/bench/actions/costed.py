"""Runs another action, and stores the CPU-seconds that it took and the peak of its process in MiB."""

import json
import resource
import time
from pathlib import Path

from ansible.plugins.action import ActionBase


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp=None, task_vars=None):
        given, self._task.args = self._task.args, self._task.args["args"]
        loaders = self._shared_loader_obj
        action = loaders.action_loader.get(
            given["name"], self._task, self._connection, self._play_context, self._loader, self._templar, loaders
        )
        start = time.process_time()
        result = action.run(tmp, task_vars)
        costs = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        Path(given["costs"]).write_text(json.dumps(costs))
        return result
