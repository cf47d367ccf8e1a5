#!/usr/bin/python
# Copyright (c) gpunode.core contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: node_package
short_description: Add one package to the driver's, from the repositories that the node has
version_added: 1.0.0
author: gpunode.core contributors (!UNKNOWN)
description:
  - Check mode reads no repository.
extends_documentation_fragment:
  - gpunode.core.attributes
  - gpunode.core.attributes.internal
  - gpunode.core.attributes.proxy
options:
  package:
    description: The package.
    type: dict
    required: true
    suboptions:
      name:
        description: Its name.
        type: str
        required: true
      version:
        description: Its exact version.
        type: str
        required: true
      held:
        description: Whether to hold it, as the driver's packages are held.
        type: bool
        default: false
"""

EXAMPLES = r"""
- name: Provide Debian's package of MPS
  gpunode.core.node_package:
    package: {name: nvidia-cuda-mps, version: 550.163.01-2, held: true}
"""

RETURN = r"""
steps:
  description: What was done.
  returned: success
  type: list
  elements: str
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.ansible_front import PROXY_OPTION, answer, steps_taken
from ..module_utils.actions.driver_extra import install
from ..module_utils.ansible_fetch import fetch


def main() -> None:
    options = {
        "name": {"type": "str", "required": True},
        "version": {"type": "str", "required": True},
        "held": {"type": "bool", "default": False},
    }
    module = AnsibleModule(
        argument_spec={"package": {"type": "dict", "required": True, "options": options}, **PROXY_OPTION},
        supports_check_mode=True,
    )
    package = module.params["package"]
    answer(module, lambda host: steps_taken(install(host, fetch, module.check_mode, **package)))


if __name__ == "__main__":
    main()
