#!/usr/bin/python
# Copyright (c) gpunode.core contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: node_upgrade
short_description: Take one step of a node's driver upgrade
version_added: 1.0.0
author: gpunode.core contributors (!UNKNOWN)
description:
  - Each step reads C(/var/lib/gpunode/upgrade.json) and writes it before a change, so any of them may be cut short.
  - In check mode, every step only plans.
extends_documentation_fragment:
  - gpunode.core.attributes
  - gpunode.core.attributes.internal
  - gpunode.core.attributes.proxy
options:
  step:
    description:
      - V(plan) changes nothing, and V(prepare) downloads both drivers.
      - V(swap) and V(roll_back) put one of them in place, start the node and verify it.
      - V(resume) does the last two after a reboot that they asked for, and V(finish) marks the upgrade as done.
    type: str
    choices: [plan, prepare, swap, roll_back, resume, finish]
    required: true
  variables:
    description: The variables of the role nvidia_driver, as its plan returns them.
    type: dict
    required: true
  wishes:
    description: The variables of the role gpunode_upgrade that concern one node, and C(gpunode_reboot).
    type: dict
    required: true
  module_cache:
    description: As for M(gpunode.core.node_driver). Only V(swap) uses it.
    type: raw
"""

EXAMPLES = r"""
- name: Download both drivers
  gpunode.core.node_upgrade:
    step: prepare
    variables: "{{ plan.variables }}"
    wishes: "{{ wishes }}"
"""

RETURN = r"""
needed:
  description: Whether there is an upgrade to make or to finish.
  returned: from V(plan) and V(prepare)
  type: bool
unfinished:
  description: Whether an earlier run began the swap, and neither finished nor undid it.
  returned: from V(plan), when there is an upgrade to make or to finish
  type: bool
work_sources:
  description: What could start work on the node during the swap, unless it is drained.
  returned: from V(plan), when there is an upgrade to make or to finish
  type: list
  elements: str
before:
  description: The former driver.
  returned: success
  type: str
after:
  description: The new driver.
  returned: success
  type: str
steps:
  description: What was done, or from V(plan) what would be.
  returned: success
  type: list
  elements: str
reboot_reasons:
  description: Why the node must reboot before V(resume). Empty unless a reboot is allowed.
  returned: from V(swap), V(roll_back) and V(resume)
  type: list
  elements: str
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.ansible_front import PROXY_OPTION, answer
from ..module_utils.actions.upgrade import outlook, preparation
from ..module_utils.actions.upgrade.swap import Swap
from ..module_utils.ansible_fetch import fetch
from ..module_utils.host import Host
from ..module_utils.plans.upgrade import plan
from ..module_utils.plans.upgrade import wishes as wished

CHANGES = {"swap": Swap.forwards, "roll_back": Swap.back, "resume": Swap.resume, "finish": Swap.finish}


def take_step(host: Host, module: AnsibleModule) -> dict[str, Any]:
    step, variables, wishes = module.params["step"], module.params["variables"], wished.read(module.params["wishes"])
    if step == "plan" or module.check_mode:
        return {"changed": False, "reboot_reasons": [], **outlook.describe(host, variables, wishes)}
    if step == "prepare":
        return preparation.prepare(host, variables, wishes, fetch, module.warn)
    swap = Swap(host, wishes, fetch, module.warn, module.params["module_cache"])
    if step == "swap":
        plan.require_prepared(swap.progress, variables)
    CHANGES[step](swap)
    return {
        "changed": bool(swap.done),
        "before": swap.progress.before,
        "after": swap.progress.after,
        "steps": swap.done,
        "reboot_reasons": swap.reboot_reasons,
        **swap.cache.answer,
    }


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "step": {"type": "str", "choices": ["plan", "prepare", *CHANGES], "required": True},
            "variables": {"type": "dict", "required": True},
            "wishes": {"type": "dict", "required": True},
            "module_cache": {"type": "raw"},
            **PROXY_OPTION,
        },
        supports_check_mode=True,
    )
    answer(module, lambda host: take_step(host, module), reads_only=module.params["step"] == "plan")


if __name__ == "__main__":
    main()
