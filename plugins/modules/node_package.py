#!/usr/bin/python
# Copyright (c) gpunode.core contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: node_package
short_description: Add one package from the repositories that the node has
description: Check mode reads no repository.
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
        description: Whether to hold it.
        type: bool
        default: false
"""

EXAMPLES = "\n# See the tasks that call it.\n"

RETURN = "\n# See the tasks that call it.\n"

from ..module_utils.ansible_front import PROXY_OPTION, NodeModule, answer, steps_taken
from ..module_utils.ansible_fetch import fetch
from ..module_utils.base.host import Host
from ..module_utils.system.packages.apply.service import add_package


def steps_of(host: Host, module: NodeModule) -> list[str]:
    package = module.params["package"]
    if not module.check_mode:
        add_package(host, fetch, **package)
    return [f"install {package['name']} {package['version']}"]


def main() -> None:
    suboptions = {
        "name": {"type": "str", "required": True},
        "version": {"type": "str", "required": True},
        "held": {"type": "bool", "default": False},
    }
    options = {"package": {"type": "dict", "required": True, "options": suboptions}, **PROXY_OPTION}
    answer(NodeModule(options), lambda host, module: steps_taken(steps_of(host, module)))


if __name__ == "__main__":
    main()
