#!/usr/bin/python
# Copyright (c) gpunode.core contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: node_engine
short_description: Read or replace a container engine's files
version_added: 1.0.0
author: gpunode.core contributors (!UNKNOWN)
description:
  - The node's half of M(gpunode.core.container_engine), which plans on the controller.
extends_documentation_fragment:
  - gpunode.core.attributes
  - gpunode.core.attributes.internal
options:
  engine:
    description: The engine's name.
    type: str
    required: true
  find:
    description: Paths to read instead of the usual ones, in which C(*) is a wildcard.
    type: list
    elements: str
    default: []
  change:
    description:
      - The planned change, as JSON in base64. Without it, the module only reads.
      - Check mode says whether it would restart the engine.
    type: str
"""

EXAMPLES = r"""
- name: Read containerd's files
  gpunode.core.node_engine:
    engine: containerd
"""

RETURN = r"""
found:
  description: For each pattern, the files that match it, in base64.
  returned: when it reads
  type: dict
"""

from dataclasses import asdict
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.ansible_front import answer
from ..module_utils.actions.engines import reading, transfer
from ..module_utils.actions.engines.writing import Writer, forecast
from ..module_utils.host import Host


def work(host: Host, module: AnsibleModule) -> dict[str, Any]:
    name, change = module.params["engine"], module.params["change"]
    if change:
        engine, job = reading.look(host, name)[0], transfer.unpack(change)
        return asdict(forecast(host, engine, job) if module.check_mode else Writer(host, engine, job).apply())
    return reading.report(host, name, module.params["find"])


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "engine": {"type": "str", "required": True},
            "find": {"type": "list", "elements": "str", "default": []},
            "change": {"type": "str", "no_log": True},  # the files may hold a registry's password
        },
        supports_check_mode=True,
    )
    answer(module, lambda host: work(host, module))


if __name__ == "__main__":
    main()
