"""Changes the driver, with the module cache if there is one."""

from __future__ import annotations

import contextlib
from dataclasses import asdict

from ..module_utils.base.stored import Restorer
from ..module_utils.concerns.driver import builds
from ..module_utils.concerns.driver.module_archive import Key
from ..module_utils.concerns.driver.request import Request
from ..module_utils.workflows.provision import facts
from ..plugin_utils.cached_action import CachedAction
from ..plugin_utils.module_store import Store


class ActionModule(CachedAction):
    module = "gpunode.core.node_driver"

    def likely(self, store: Store) -> list[Key]:
        state = facts.restore(self._task_vars["ansible_facts"]["gpunode"])
        spec, known = Request(state, self._task.args["variables"]).for_driver(), []
        for key in store.listed():
            with contextlib.suppress(ValueError):
                known.append(Restorer().restore(builds.Key, key))
        return [asdict(key) for key in builds.likely(state, spec, known)] if spec else []
