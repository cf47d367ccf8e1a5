#!/usr/bin/python
# Copyright (c) gpunode.core contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: node_driver
short_description: Install, change or remove the driver's packages, prove the kernel module, and hold them
description:
  - Reads the repositories, chooses one version that has every package, and downloads it before the driver is touched.
  - When a change fails, the former packages are put back.
  - While the GPUs are in use, it refuses to replace or remove any part of the driver.
  - Check mode warns of what would be replaced or removed. If only the repositories can tell, it reads them into a
    temporary directory.
extends_documentation_fragment:
  - gpunode.core.attributes
  - gpunode.core.attributes.internal
  - gpunode.core.attributes.proxy
options:
  variables:
    description: The variables of the role nvidia_driver, as its plan returns them.
    type: dict
    required: true
  fabric_only:
    description: Only add the fabric's packages to the driver that is there.
    type: bool
    default: false
  module_cache:
    description: The module cache's directory. The action plugin replaces it with its terms for the node.
    type: raw
"""

EXAMPLES = "\n# See the tasks that call it.\n"

RETURN = "\n# See the tasks that call it.\n"

from typing import Any

from ..module_utils.ansible_front import PROXY_OPTION, NodeModule, answer, steps_taken
from ..module_utils.ansible_fetch import fetch
from ..module_utils.base.actions import REBUILD, RELOAD, Action
from ..module_utils.base.host import Host
from ..module_utils.concerns.driver import actions, running_jobs
from ..module_utils.concerns.driver.apply.installation import Installation, installed_state
from ..module_utils.concerns.driver.apply.module_cache import ModuleCache
from ..module_utils.concerns.driver.apply.packages import preview_change
from ..module_utils.concerns.driver.plan import describe
from ..module_utils.concerns.driver.request import Request
from ..module_utils.concerns.driver.spec import ABSENT, InstallSpec
from ..module_utils.node_state import State
from ..module_utils.registry import probes
from ..module_utils.system.gpus import fabric_needs
from ..module_utils.system.packages.catalog.platforms import EXISTING
from ..module_utils.system.processes.gpu_work import gpu_work


def foreseen(state: State, spec: InstallSpec, change: str, fabric: list[str]) -> dict[str, Any]:
    version = actions.version_to_come(state, spec, change)
    installed: dict[str, Any] = {} if spec.source == ABSENT else {"fabric": fabric}
    if spec.source != EXISTING:
        installed["driver"] = actions.to_come(state, spec, version)
    listed = [actions.of_change(state, spec, version, change)]
    # Only the packages' own scripts know whether they leave these to us.
    listed.append(Action(REBUILD, "the initramfs", certain=False))
    if not spec.image:
        listed.append(Action(RELOAD, "systemd", certain=False))
    result = steps_taken([describe(spec)], listed)
    return {**result, "unapplied": {"installed": installed}}


def provide(host: Host, module: NodeModule) -> dict[str, Any]:
    variables = module.params["variables"]
    state = probes.everything(host, variables["driver_root"])
    request = Request(state, variables)
    spec = request.for_fabric() if module.params["fabric_only"] else request.for_driver()
    cache = ModuleCache(host, module.params["module_cache"])
    if not spec:
        return {**steps_taken([]), **cache.answer}
    spare_jobs, change = not variables["interrupt_jobs"], ""
    if module.check_mode or (spare_jobs and gpu_work(state)):
        change = preview_change(host, state, spec)
        if spare_jobs:
            running_jobs.require_idle(state, change)
    if module.check_mode:
        return foreseen(state, spec, change, fabric_needs.components(state, variables))
    steps = Installation(host, state, spec, fetch, cache, spare_jobs).run()
    after = installed_state(host)
    action = actions.of_change(state, spec, after.driver.library_version, actions.replaced(state, after))
    return {**steps_taken(steps, [action] if steps else []), **cache.answer}


def main() -> None:
    options = {
        "variables": {"type": "dict", "required": True},
        "fabric_only": {"type": "bool", "default": False},
        "module_cache": {"type": "raw"},
        **PROXY_OPTION,
    }
    answer(NodeModule(options), provide)


if __name__ == "__main__":
    main()
