"""Changes the driver, with the module cache if there is one."""

from __future__ import annotations

import contextlib
from dataclasses import asdict
from typing import Any

from ..module_utils.base.stored import Restorer
from ..module_utils.concerns.driver import builds
from ..module_utils.concerns.driver.module_archive import Key
from ..module_utils.concerns.driver.request import Request
from ..module_utils.workflows.provision import facts
from ..plugin_utils import packing
from ..plugin_utils.cached_action import CachedAction
from ..plugin_utils.module_store import Store
from ..plugin_utils.recording import recorded


class ActionModule(CachedAction):
    module = "gpunode.core.node_driver"

    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        with packing.ahead(self, packing.after_packages(task_vars), task_vars):
            return recorded(self._task, task_vars, super().run(tmp, task_vars))

    def likely(self, store: Store) -> list[Key]:
        state = facts.restore(self._task_vars["ansible_facts"]["gpunode"])
        spec, known = Request(state, self._task.args["variables"]).for_driver(), []
        for key in store.listed():
            with contextlib.suppress(ValueError):
                known.append(Restorer().restore(builds.Key, key))
        return [asdict(key) for key in builds.likely(state, spec, known)] if spec else []
