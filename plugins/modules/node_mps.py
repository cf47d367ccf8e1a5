#!/usr/bin/python
# Copyright (c) gpunode.core contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: node_mps
short_description: Bring the MPS control daemon in line with its plan
description: Starts, restarts or stops C(gpunode-mps.service), or changes the limits of its running daemon.
extends_documentation_fragment:
  - gpunode.core.attributes
  - gpunode.core.attributes.internal
  - gpunode.core.attributes.driver_root
options:
  was_down:
    description: The daemon did not run when the run began, or the run has stopped it.
    type: bool
    default: false
  config:
    description: The daemon's GPUs, limits and pipe directory. With none, it is stopped.
    type: dict
  try_directory:
    description: Change nothing, and fail if this cannot be the pipe directory.
    type: str
  planned:
    description: For check mode, what the roles for MIG and the settings have planned.
    type: dict
  force:
    description: Go ahead although jobs are affected.
    type: bool
    default: false
"""

EXAMPLES = "\n# See the tasks that call it.\n"

RETURN = "\n# See the tasks that call it.\n"

from typing import Any

from ..module_utils.ansible_front import NodeModule, answer, steps_taken
from ..module_utils.base.actions import STOP, Action
from ..module_utils.base.host import Host
from ..module_utils.concerns.mps import apply as mps
from ..module_utils.concerns.mps.config import restored
from ..module_utils.system.gpus.catalog.daemons import MPS_UNIT


def work(host: Host, module: NodeModule) -> dict[str, Any]:
    given, check_mode = module.params, module.check_mode
    root, force = given["driver_root"], given["force"]
    if given["try_directory"]:
        mps.require_usable(host, given["try_directory"])
        return steps_taken([])
    if given["config"]:
        return steps_taken(
            *mps.converge(host, root, restored(given["config"]), force, check_mode, given["planned"], given["was_down"])
        )
    steps = mps.stop(host, root, force, check_mode)
    return steps_taken(steps, [Action(STOP, MPS_UNIT)] if steps else [])


def main() -> None:
    options = {
        "config": {"type": "dict"},
        "try_directory": {"type": "str"},
        "planned": {"type": "dict"},
        "was_down": {"type": "bool", "default": False},
        "force": {"type": "bool", "default": False},
        "driver_root": {"type": "str", "default": ""},
    }
    answer(NodeModule(options), work)


if __name__ == "__main__":
    main()
