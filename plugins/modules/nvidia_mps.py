#!/usr/bin/python
# Copyright (c) gpunode.core contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: nvidia_mps
short_description: Set the limits that new clients of the running MPS daemon get
version_added: 1.0.0
author: gpunode.core contributors (!UNKNOWN)
description:
  - Changes the limits of the daemon that the role C(nvidia_mps) has set up, and reads them back.
  - Clients that run keep their limits, and none is cut off.
  - The change lasts until the daemon's next start or the role's next run. The role's variables make it permanent.
extends_documentation_fragment:
  - gpunode.core.attributes
  - gpunode.core.attributes.saved_driver_root
options:
  active_thread_percentage:
    description: The share of a GPU's threads that one client may use, from 1 to 100. Left out, it stays as it is.
    type: str
  pinned_memory_limit:
    description:
      - The GPU memory that one client may allocate, such as V(10Gi) or V(10240M), or V(none).
      - Or a mapping to such sizes from V(all), models, indexes, UUIDs or PCI addresses.
      - A GPU that it does not cover keeps its limit.
    type: raw
"""

EXAMPLES = r"""
- name: Give each client half of the threads and 10 GiB, and 4 GiB on the first GPU
  gpunode.core.nvidia_mps:
    active_thread_percentage: 50
    pinned_memory_limit: {all: 10Gi, "0": 4Gi}
"""

RETURN = r"""
active_thread_percentage:
  description: The percentage that is in force.
  returned: success
  type: float
pinned_memory_mib:
  description: The limit in MiB of each GPU that has one, by UUID.
  returned: success
  type: dict
commands:
  description: What was sent to the daemon.
  returned: success
  type: list
  elements: str
"""

from dataclasses import asdict
from typing import Any

from ..module_utils.ansible_front import NodeModule, answer, diff
from ..module_utils.base import values
from ..module_utils.base.host import Host
from ..module_utils.concerns.mps import apply as mps
from ..module_utils.concerns.mps import config, rules


def change(host: Host, module: NodeModule) -> dict[str, Any]:
    given = module.params
    percentage, sizes = config.options(given["active_thread_percentage"], given["pinned_memory_limit"])
    state = mps.current_state(host, values.optional_driver_root(given["driver_root"]))
    found, wanted = rules.adjusted(state, percentage, sizes)
    commands = mps.set_limits(host, state.mps, wanted, module.check_mode)
    before, after = ("".join(f"{line}\n" for line in rules.described(each)) for each in (found, wanted))
    return {"changed": bool(commands), "commands": commands, "diff": diff("MPS", before, after), **asdict(wanted)}


def main() -> None:
    options = {
        "active_thread_percentage": {"type": "str"},
        "pinned_memory_limit": {"type": "raw"},
        "driver_root": {"type": "str"},
    }
    answer(NodeModule(options), change)


if __name__ == "__main__":
    main()
