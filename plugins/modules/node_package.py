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

from typing import Any

from ..module_utils.ansible_front import PROXY_OPTION, NodeModule, answer, steps_taken
from ..module_utils.ansible_fetch import fetch
from ..module_utils.base.actions import INSTALL, Action
from ..module_utils.base.host import Host
from ..module_utils.system.packages.apply.service import add_package


def install(host: Host, module: NodeModule) -> dict[str, Any]:
    package = module.params["package"]
    if not module.check_mode:
        add_package(host, fetch, **package)
    name, version = package["name"], package["version"]
    return steps_taken([f"install {name} {version}"], [Action(INSTALL, name, version)])


def main() -> None:
    suboptions = {
        "name": {"type": "str", "required": True},
        "version": {"type": "str", "required": True},
        "held": {"type": "bool", "default": False},
    }
    options = {"package": {"type": "dict", "required": True, "options": suboptions}, **PROXY_OPTION}
    answer(NodeModule(options), install)


if __name__ == "__main__":
    main()
