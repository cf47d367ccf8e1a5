#!/usr/bin/python
# Copyright (c) gpunode.core contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_facts
short_description: Gather the state of an NVIDIA GPU node
version_added: 1.0.0
author: gpunode.core contributors (!UNKNOWN)
description:
  - Reads GPUs, driver, kernels, device nodes, the owners of nvidia-persistenced, engines and toolkit in one execution.
  - Needs no driver. It runs C(nvidia-smi) only when the module is loaded, and only after it has looked at the
    device nodes, because C(nvidia-smi) creates those that are missing.
  - Credentials in repositories' addresses, command lines and other programs' messages are masked.
extends_documentation_fragment:
  - gpunode.core.attributes.read_only
  - gpunode.core.attributes.saved_driver_root
options:
  smi_timeout:
    description: Seconds that C(nvidia-smi) may take before it is reported as hung.
    type: int
    default: 30
"""

EXAMPLES = r"""
- name: Look at the node
  gpunode.core.gpu_facts:

- name: Count its GPUs
  ansible.builtin.debug:
    msg: "{{ ansible_facts['gpunode']['gpus'] | length }} GPUs"
"""

RETURN = r"""
ansible_facts:
  description: The facts.
  returned: success
  type: dict
  contains:
    gpunode:
      description: The node's state. C(docs/facts.md) lists its keys.
      type: dict
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.ansible_front import answer
from ..module_utils.facts import as_facts
from ..module_utils.plans import values
from ..module_utils.probes import kept, machine


def main() -> None:
    module = AnsibleModule(
        argument_spec={"driver_root": {"type": "str"}, "smi_timeout": {"type": "int", "default": 30}},
        supports_check_mode=True,
    )
    root, timeout = module.params["driver_root"], module.params["smi_timeout"]
    answer(
        module,
        lambda host: {
            "ansible_facts": {
                "gpunode": {
                    **as_facts(machine.everything(host, values.optional_driver_root(root), timeout)),
                    "kept": kept.probe(host),
                }
            }
        },
        reads_only=True,
    )


if __name__ == "__main__":
    main()
