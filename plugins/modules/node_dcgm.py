#!/usr/bin/python
# Copyright (c) gpunode.core contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: node_dcgm
short_description: Install, start or remove DCGM and its exporter
description:
  - Chooses one version that has every package that the driver and the GPUs need, and holds them.
  - Check mode reads no repository, so it does not name the version.
extends_documentation_fragment:
  - gpunode.core.attributes
  - gpunode.core.attributes.internal
  - gpunode.core.attributes.proxy
  - gpunode.core.attributes.driver_root
options:
  action:
    description: V(start) brings the units in line with the stored config, and waits for the exporter's metrics.
    type: str
    choices: [install, remove, start]
    required: true
  packages:
    description: For V(install), the packages to have, as the role's plan returns them.
    type: dict
    default: {}
"""

EXAMPLES = "\n# See the tasks that call it.\n"

RETURN = "\n# See the tasks that call it.\n"

from ..module_utils.ansible_front import PROXY_OPTION, NodeModule, answer, steps_taken
from ..module_utils.ansible_fetch import fetch
from ..module_utils.base.host import Host
from ..module_utils.concerns.dcgm import apply as dcgm
from ..module_utils.concerns.dcgm import packages
from ..module_utils.concerns.dcgm.config import PackageConfig
from ..module_utils.registry import probes


def steps_of(host: Host, module: NodeModule) -> list[str]:
    action, state = module.params["action"], probes.everything(host, module.params["driver_root"])
    if action == "start":
        return dcgm.start(host, state, module.check_mode)
    if action == "remove":
        ours = packages.ours(state, state.dcgm.exporter_managed)
        return [f"remove {name}" for name in ours] if module.check_mode else dcgm.remove(host, state)
    wanted = PackageConfig(**module.params["packages"])
    if module.check_mode:
        return [f"install and hold {', '.join(names)}" for names, __ in packages.groups(state, wanted)]
    return dcgm.install(host, state, wanted, fetch)


def main() -> None:
    options = {
        "action": {"type": "str", "choices": ["install", "remove", "start"], "required": True},
        "packages": {"type": "dict", "default": {}},
        "driver_root": {"type": "str", "default": ""},
        **PROXY_OPTION,
    }
    answer(NodeModule(options), lambda host, module: steps_taken(steps_of(host, module)))


if __name__ == "__main__":
    main()
