#!/usr/bin/python
# Copyright (c) gpunode.core contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: node_activate
short_description: Put the files that the roles wrote into effect
description:
  - Rebuilds the initramfs, reloads systemd, loads the modules, makes the device nodes, settles nvidia-persistenced
    and starts C(gpunode-ready.target), each only where the node's state calls for it.
  - In check mode the roles' files are not written, so what follows from them is foreseen from O(plans).
extends_documentation_fragment:
  - gpunode.core.attributes
  - gpunode.core.attributes.internal
  - gpunode.core.attributes.driver_root
options:
  image:
    description: Rebuild the initramfs and start nothing.
    type: bool
    default: false
  force_reload:
    description: Reload systemd even when that takes the GPUs from running containers.
    type: bool
    default: false
  interrupt_jobs:
    description: Also take the steps that can end running jobs, and name no obstacle to a reboot.
    type: bool
    default: false
  configure_follows:
    description: Start neither the units that restore settings, MIG, MPS and C(gres.conf), nor the target.
    type: bool
    default: false
  left_out:
    description:
      - The roles whose daemons and units are left as they are, and on whose account no reboot is due.
      - The target is not started if it requires the unit of such a role, and that unit is down.
      - The initramfs, systemd's reload, the driver's modules and the device nodes are seen to all the same.
    type: list
    elements: str
    default: []
  plans:
    description: The plans of this run, by the name of their concern.
    type: dict
    default: {}
  reboot_reasons:
    description: The reasons for a reboot that other modules have foreseen. They count only in check mode.
    type: list
    elements: str
    default: []
"""

EXAMPLES = "\n# See the tasks that call it.\n"

RETURN = "\n# See the tasks that call it.\n"

from typing import Any

from ..module_utils.ansible_front import NodeModule, answer, steps_taken
from ..module_utils.base.host import Host
from ..module_utils.system.steps.apply.files import Entry, converge
from ..module_utils.workflows.provision.activation import reboot_reasons
from ..module_utils.workflows.provision.apply import Activation, foresee

# The obstacle to a reboot, for scripts/bootstrap.sh, which reboots by itself.
REBOOT_WAITS = "/run/gpunode/reboot-waits"


def activate(host: Host, module: NodeModule) -> dict[str, Any]:
    given = module.params
    plans, left_out = given["plans"], given["left_out"]
    activation = Activation(host, given["driver_root"], module.check_mode, not given["interrupt_jobs"], plans, left_out)
    activation.for_next_boot()
    if not given["image"]:
        activation.now(given["force_reload"], given["configure_follows"])
    for reason in activation.left_undone:
        module.warn(f"A step was left out. {reason}")
    reasons = [] if given["image"] else reboot_reasons(activation.state, left_out)
    foreseen = {}
    if module.check_mode and not given["image"]:
        foreseen = foresee(host, activation.state, plans, given["reboot_reasons"], left_out)
        reasons = foreseen["reboot_reasons"]
    obstacle = activation.reboot_obstacle() if reasons else ""
    if not module.check_mode:
        converge(host, [Entry(REBOOT_WAITS, obstacle.encode() or None)], check_mode=False)
    return {
        **steps_taken(activation.done),
        "gpus_usable": activation.gpus_usable,
        "reboot_reasons": reasons,
        "reboot_obstacle": obstacle,
        **foreseen,
    }


def main() -> None:
    options = {
        "driver_root": {"type": "str", "default": ""},
        "image": {"type": "bool", "default": False},
        "force_reload": {"type": "bool", "default": False},
        "interrupt_jobs": {"type": "bool", "default": False},
        "configure_follows": {"type": "bool", "default": False},
        "left_out": {"type": "list", "elements": "str", "default": []},
        "plans": {"type": "dict", "default": {}},
        "reboot_reasons": {"type": "list", "elements": "str", "default": []},
    }
    answer(NodeModule(options), activate)


if __name__ == "__main__":
    main()
