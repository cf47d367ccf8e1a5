#!/usr/bin/python
# Copyright (c) gpunode.core contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: node_cdi
short_description: Make the node's CDI spec now
description:
  - Writes C(/var/run/cdi/nvidia.yaml), as C(gpunode-cdi.service) does at boot, if the GPUs are usable.
  - Moves the other specs that C(nvidia-ctk) made for C(nvidia.com/gpu) to C(/var/lib/gpunode/backups).
  - Hand-made specs stay.
extends_documentation_fragment:
  - gpunode.core.attributes
  - gpunode.core.attributes.internal
  - gpunode.core.attributes.driver_root
options:
  was_due:
    description: The spec was missing or out of date when the run began.
    type: bool
    default: false
  image:
    description: Make no spec, and only move away those that would be baked.
    type: bool
    default: false
"""

EXAMPLES = "\n# See the tasks that call it.\n"

RETURN = "\n# See the tasks that call it.\n"

from typing import Any

from ..module_utils.ansible_front import NodeModule, answer, steps_taken
from ..module_utils.base.host import Host
from ..module_utils.concerns.toolkit.cdi import apply as cdi


def settle(host: Host, module: NodeModule) -> dict[str, Any]:
    given = module.params
    done = cdi.settle(host, given["driver_root"], given["image"], module.check_mode)
    return steps_taken(done, cdi.actions(host, done, given["was_due"] and not given["image"]))


def main() -> None:
    options = {
        "driver_root": {"type": "str", "default": ""},
        "image": {"type": "bool", "default": False},
        "was_due": {"type": "bool", "default": False},
    }
    answer(NodeModule(options), settle)


if __name__ == "__main__":
    main()
