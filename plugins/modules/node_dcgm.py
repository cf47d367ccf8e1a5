#!/usr/bin/python
# Copyright (c) gpunode.core contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: node_dcgm
short_description: Install, start or remove DCGM and its exporter
version_added: 1.0.0
author: gpunode.core contributors (!UNKNOWN)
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
    description: V(start) brings the units in line with the stored wish, and waits for the exporter's metrics.
    type: str
    choices: [install, remove, start]
    required: true
  want:
    description: For V(install), the packages to have, as the role's plan returns them.
    type: dict
    default: {}
"""

EXAMPLES = r"""
- name: Start DCGM
  gpunode.core.node_dcgm:
    action: start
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
from ..module_utils.actions import dcgm
from ..module_utils.ansible_fetch import fetch
from ..module_utils.host import Host
from ..module_utils.plans.dcgm import packages
from ..module_utils.probes import machine


def steps_of(host: Host, module: AnsibleModule) -> list[str]:
    action, state = module.params["action"], machine.everything(host, module.params["driver_root"])
    if action == "start":
        return dcgm.start(host, state, module.check_mode)
    if action == "remove":
        ours = packages.ours(state, state.dcgm.exporter_managed)
        return [f"remove {name}" for name in ours] if module.check_mode else dcgm.remove(host, state, fetch)
    want = packages.Want(**module.params["want"])
    if module.check_mode:
        return [f"install and hold {', '.join(names)}" for names, __ in packages.groups(state, want)]
    return dcgm.install(host, state, want, fetch)


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "action": {"type": "str", "choices": ["install", "remove", "start"], "required": True},
            "want": {"type": "dict", "default": {}},
            "driver_root": {"type": "str", "default": ""},
            **PROXY_OPTION,
        },
        supports_check_mode=True,
    )
    answer(module, lambda host: steps_taken(steps_of(host, module)))


if __name__ == "__main__":
    main()
