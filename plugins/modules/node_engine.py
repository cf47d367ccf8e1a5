#!/usr/bin/python
# Copyright (c) gpunode.core contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: node_engine
short_description: Read or replace a container engine's files
description: The node's half of M(gpunode.core.container_engine), which plans on the controller.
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

EXAMPLES = "\n# See the tasks that call it.\n"

RETURN = "\n# See the tasks that call it.\n"

from dataclasses import asdict
from typing import Any

from ..module_utils.ansible_front import NodeModule, answer
from ..module_utils.base.host import Host
from ..module_utils.concerns.toolkit.engines.apply import Writer, forecast
from ..module_utils.concerns.toolkit.engines.change import unpack
from ..module_utils.concerns.toolkit.engines.probe import reading


def work(host: Host, module: NodeModule) -> dict[str, Any]:
    name, change = module.params["engine"], module.params["change"]
    if change:
        engine, job = reading.engine_now(host, name)[0], unpack(change)
        return asdict(forecast(host, engine, job) if module.check_mode else Writer(host, engine, job).apply())
    return reading.report(host, name, module.params["find"])


def main() -> None:
    options = {
        "engine": {"type": "str", "required": True},
        "find": {"type": "list", "elements": "str", "default": []},
        "change": {"type": "str", "no_log": True},  # the files may hold a registry's password
    }
    answer(NodeModule(options), work)


if __name__ == "__main__":
    main()
