"""Refuses a misspelling of a playbook's own variables, where no role is planned. One task looks at all hosts."""

from __future__ import annotations

from typing import Any, Iterator

from ansible.plugins.action import ActionBase

from ..module_utils.base.errors import NodeError
from ..plugin_utils import misspelt
from ..plugin_utils.play import Play


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        given = self.validate_argument_spec({"playbook": {"type": "str", "required": True}})[1]
        found = set(self._unknown(task_vars))
        try:
            misspelt.refuse(name for name in found if misspelt.is_meant_for(given["playbook"], name))
        except NodeError as error:
            return {"failed": True, "msg": str(error)}
        return {"changed": False}

    def _unknown(self, task_vars: Any) -> Iterator[str]:
        hostvars = task_vars["hostvars"]
        # The play's own variables are in no host's.
        own = Play(task_vars, self._templar, self._loader).get(misspelt.OWN)
        yield from misspelt.not_own(misspelt.suspects(task_vars), own)
        for host in task_vars["ansible_play_hosts"]:
            if found := misspelt.not_own(misspelt.suspects(hostvars.raw_get(host)), own):
                yield from misspelt.not_own(found, hostvars[host].get(misspelt.OWN))
