#!/usr/bin/python
# Copyright (c) gpunode.core contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: node_activate
short_description: Put the files that the roles wrote into effect
version_added: 1.0.0
author: gpunode.core contributors (!UNKNOWN)
description:
  - Rebuilds the initramfs, reloads systemd, loads the modules, makes the device nodes, settles nvidia-persistenced
    and starts C(gpunode-ready.target), each only where the node's state calls for it.
  - In check mode the roles' files are not written, so what follows from them is foreseen from O(planned).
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
  keep_stray:
    description: Leave a healthy daemon running that no unit would start again.
    type: bool
    default: true
  parts_follow:
    description: Start neither the units that restore settings, MIG, MPS and C(gres.conf), nor the target.
    type: bool
    default: false
  planned:
    description: What the roles have planned. It counts only in check mode.
    type: dict
    default: {}
"""

EXAMPLES = r"""
- name: Put the changes into effect
  gpunode.core.node_activate:
"""

RETURN = r"""
steps:
  description: What was done.
  returned: success
  type: list
  elements: str
gpus_usable:
  description: Whether the GPUs answer, so that their state can be changed.
  returned: success
  type: bool
reboot_reasons:
  description: What only a reboot will put into effect.
  returned: success
  type: list
  elements: str
outlook:
  description: What a real run would stop, replace or reboot.
  returned: in check mode, on a running node
  type: list
  elements: str
reboot_obstacle:
  description: The work that this reboot would end. Empty if there is none, or if no reboot is due.
  returned: success
  type: str
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.ansible_front import answer, steps_taken
from ..module_utils.actions.activate import Activation
from ..module_utils.actions.files import Entry, converge
from ..module_utils.actions.outlook import foresee
from ..module_utils.host import Host
from ..module_utils.plans.reboot import reboot_reasons

# The obstacle to a reboot, for scripts/bootstrap.sh, which reboots by itself.
REBOOT_WAITS = "/run/gpunode/reboot-waits"


def activate(host: Host, module: AnsibleModule) -> dict[str, Any]:
    given = module.params
    activation = Activation(host, given["driver_root"], module.check_mode, spare_jobs=not given["interrupt_jobs"])
    activation.for_next_boot()
    if not given["image"]:
        activation.now(given["force_reload"], given["keep_stray"], given["parts_follow"])
    for reason in activation.left_undone:
        module.warn(f"A step was left out. {reason}")
    reasons = [] if given["image"] else reboot_reasons(activation.state)
    foreseen = {}
    if module.check_mode and not given["image"]:
        foreseen = foresee(host, activation.state, given["planned"], given["keep_stray"])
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
    module = AnsibleModule(
        argument_spec={
            "driver_root": {"type": "str", "default": ""},
            "image": {"type": "bool", "default": False},
            "force_reload": {"type": "bool", "default": False},
            "interrupt_jobs": {"type": "bool", "default": False},
            "keep_stray": {"type": "bool", "default": True},
            "parts_follow": {"type": "bool", "default": False},
            "planned": {"type": "dict", "default": {}},
        },
        supports_check_mode=True,
    )
    answer(module, lambda host: activate(host, module))


if __name__ == "__main__":
    main()
