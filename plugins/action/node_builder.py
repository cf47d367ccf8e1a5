"""Refuses a play whose hosts are not all builders. It needs no connection, so unreachable hosts count too."""

from __future__ import annotations

import os
from contextlib import contextmanager
from typing import Any, Iterator

from ansible.plugins.action import ActionBase

from ..module_utils.base import values
from ..module_utils.base.errors import NodeError
from ..module_utils.concerns.seal.refusals import Play, Target, require_builders

MODE = "gpunode_mode"


def _target(name: str, variables: Any) -> Target:
    source = variables.get("inventory_file") or ""
    # Ansible's own test for a list of hosts in the place of a file.
    typed = "," in source and not os.path.exists(source)
    return Target(name, values.text(variables.get(MODE)).lower(), typed)


@contextmanager
def _hidden(variables: dict[str, Any], name: str) -> Iterator[None]:
    saved = {name: variables.pop(name)} if name in variables else {}
    try:
        yield
    finally:
        variables.update(saved)


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        given = self.validate_argument_spec({"mode": {"type": "str", "default": ""}})[1]
        names = task_vars["ansible_play_hosts_all"]  # every batch of a play with `serial`
        play = Play(
            size=len(names),
            has_bystanders=bool(set(task_vars["groups"]["all"]).difference(names)),
            asks_for_image=values.text(given["mode"]).lower() == "image",
        )
        # hostvars has the value from -e in the place of the inventory's, and Ansible offers no view without it.
        with _hidden(self._task.get_variable_manager().extra_vars, MODE):
            try:
                require_builders((_target(name, task_vars["hostvars"][name]) for name in names), play)
            except NodeError as error:
                return {"failed": True, "msg": str(error)}
        return {"changed": False}
