#!/usr/bin/python
# Copyright (c) gpunode.core contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: node_driver
short_description: Install, change or remove the driver's packages, prove the kernel module, and hold them
version_added: 1.0.0
author: gpunode.core contributors (!UNKNOWN)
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

EXAMPLES = r"""
- name: Install the driver
  gpunode.core.node_driver:
    variables: "{{ plan.variables }}"
"""

RETURN = r"""
steps:
  description: What was done.
  returned: success
  type: list
  elements: str
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.ansible_front import PROXY_OPTION, answer, steps_taken
from ..module_utils.actions.driver import preview
from ..module_utils.actions.driver.installation import Installation
from ..module_utils.actions.driver.module_cache import ModuleCache
from ..module_utils.ansible_fetch import fetch
from ..module_utils.host import Host
from ..module_utils.plans.driver import running_jobs
from ..module_utils.plans.driver.orders import Request
from ..module_utils.plans.driver.plan import describe
from ..module_utils.plans.gpu_work import gpu_work
from ..module_utils.probes import machine


def provide(host: Host, module: AnsibleModule) -> dict[str, Any]:
    variables = module.params["variables"]
    state = machine.everything(host, variables["driver_root"])
    request = Request(state, variables)
    order = request.for_fabric() if module.params["fabric_only"] else request.for_driver()
    steps = [describe(order)] if order else []
    cache = ModuleCache(host, module.params["module_cache"])
    spare_jobs = not variables["interrupt_jobs"]
    if order and (module.check_mode or (spare_jobs and gpu_work(state))):
        change = preview.change(host, state, order)
        if spare_jobs:
            running_jobs.require_idle(state, change)
        if change:  # a result shows only with --diff or -v
            module.warn(f"Without --check, this run would {change}.")
    if order and not module.check_mode:
        installation = Installation(host, state, order, fetch, cache, spare_jobs)
        installation.run()
        steps = installation.done
    return {**steps_taken(steps), **cache.answer}


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "variables": {"type": "dict", "required": True},
            "fabric_only": {"type": "bool", "default": False},
            "module_cache": {"type": "raw"},
            **PROXY_OPTION,
        },
        supports_check_mode=True,
    )
    answer(module, lambda host: provide(host, module))


if __name__ == "__main__":
    main()
