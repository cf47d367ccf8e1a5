#!/usr/bin/python
# Copyright (c) gpunode.core contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: node_mps
short_description: Bring the MPS control daemon in line with its plan
version_added: 1.0.0
author: gpunode.core contributors (!UNKNOWN)
description:
  - Starts, restarts or stops C(gpunode-mps.service), or changes the limits of its running daemon.
extends_documentation_fragment:
  - gpunode.core.attributes
  - gpunode.core.attributes.internal
  - gpunode.core.attributes.driver_root
options:
  wish:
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

EXAMPLES = r"""
- name: Stop MPS unless it has clients
  gpunode.core.node_mps:
"""

RETURN = r"""
steps:
  description: The commands that it took, and the limits of a daemon that was started.
  returned: success
  type: list
  elements: str
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.ansible_front import answer, steps_taken
from ..module_utils.actions import mps
from ..module_utils.host import Host
from ..module_utils.plans.mps import wishes


def settle(
    host: Host,
    check_mode: bool,
    driver_root: str,
    wish: dict[str, Any] | None,
    try_directory: str | None,
    planned: dict[str, Any] | None,
    force: bool,
) -> dict[str, Any]:
    done: list[str] = []
    if try_directory:
        mps.require_usable(host, try_directory)
    elif wish:
        done = mps.converge(host, driver_root, wishes.restored(wish), force, check_mode, planned)
    else:
        done = mps.stop(host, driver_root, force, check_mode)
    return steps_taken(done)


def main() -> None:
    options = {
        "wish": {"type": "dict"},
        "try_directory": {"type": "str"},
        "planned": {"type": "dict"},
        "force": {"type": "bool", "default": False},
        "driver_root": {"type": "str", "default": ""},
    }
    module = AnsibleModule(argument_spec=options, supports_check_mode=True)
    answer(module, lambda host: settle(host, module.check_mode, **module.params))


if __name__ == "__main__":
    main()
