#!/usr/bin/python
# Copyright (c) gpunode.core contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: node_cdi
short_description: Make the node's CDI spec now
version_added: 1.0.0
author: gpunode.core contributors (!UNKNOWN)
description:
  - Writes C(/var/run/cdi/nvidia.yaml), as C(gpunode-cdi.service) does at boot, if the GPUs are usable.
  - Moves the other specs that C(nvidia-ctk) made for C(nvidia.com/gpu) to C(/var/lib/gpunode/backups).
  - Hand-made specs stay.
extends_documentation_fragment:
  - gpunode.core.attributes
  - gpunode.core.attributes.internal
  - gpunode.core.attributes.driver_root
options:
  image:
    description: Make no spec, and only move away those that would be baked.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Make the CDI spec
  gpunode.core.node_cdi:
"""

RETURN = r"""
steps:
  description: What was done.
  returned: success
  type: list
  elements: str
"""


from ansible.module_utils.basic import AnsibleModule

from ..module_utils.ansible_front import answer, steps_taken
from ..module_utils.actions import cdi


def main() -> None:
    options = {"driver_root": {"type": "str", "default": ""}, "image": {"type": "bool", "default": False}}
    module = AnsibleModule(argument_spec=options, supports_check_mode=True)
    answer(module, lambda host: steps_taken(cdi.settle(host, check_mode=module.check_mode, **module.params)))


if __name__ == "__main__":
    main()
