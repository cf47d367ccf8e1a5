#!/usr/bin/python
# Copyright (c) gpunode.core contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: node_upgrade
short_description: Take one step of a node's driver upgrade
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
  upgrade_variables:
    description: The variables of the role gpunode_upgrade that concern one node, and C(gpunode_reboot).
    type: dict
    required: true
  module_cache:
    description: As for M(gpunode.core.node_driver). Only V(swap) uses it.
    type: raw
"""

EXAMPLES = "\n# See the tasks that call it.\n"

RETURN = "\n# See the tasks that call it.\n"

from typing import Any

from ..module_utils.ansible_front import PROXY_OPTION, NodeModule, answer
from ..module_utils.ansible_fetch import fetch
from ..module_utils.base.host import Host
from ..module_utils.workflows.upgrade import plan
from ..module_utils.workflows.upgrade.apply import preparation
from ..module_utils.workflows.upgrade.apply.swap import Swap
from ..module_utils.workflows.upgrade.config import read_config

CHANGES = {"swap": Swap.forwards, "roll_back": Swap.back, "resume": Swap.resume, "finish": Swap.finish}


def take_step(host: Host, module: NodeModule) -> dict[str, Any]:
    step, variables = module.params["step"], module.params["variables"]
    config = read_config(module.params["upgrade_variables"])
    if step == "plan" or module.check_mode:
        return {"changed": False, "reboot_reasons": [], **preparation.describe(host, variables, config)}
    if step == "prepare":
        return preparation.prepare(host, variables, config, fetch, module.warn)
    swap = Swap(host, config, fetch, module.warn, module.params["module_cache"])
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
    options = {
        "step": {"type": "str", "choices": ["plan", "prepare", *CHANGES], "required": True},
        "variables": {"type": "dict", "required": True},
        "upgrade_variables": {"type": "dict", "required": True},
        "module_cache": {"type": "raw"},
        **PROXY_OPTION,
    }
    module = NodeModule(options)
    answer(module, take_step, reads_only=module.params["step"] == "plan")


if __name__ == "__main__":
    main()
