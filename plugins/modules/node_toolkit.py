#!/usr/bin/python
# Copyright (c) gpunode.core contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: node_toolkit
short_description: Install and hold the container toolkit's packages, and set its options
version_added: 1.0.0
author: gpunode.core contributors (!UNKNOWN)
description:
  - Chooses one version that has all four packages, and downloads it before anything is replaced.
  - Check mode reads no repository, so it does not always name the version.
extends_documentation_fragment:
  - gpunode.core.attributes
  - gpunode.core.attributes.internal
  - gpunode.core.attributes.proxy
options:
  install:
    description: The packages to have, as the role's plan returns them. When empty, they stay as they are.
    type: dict
    default: {}
  options:
    description: Settings of C(config.toml), each as C(key=value), as the role's plan returns them.
    type: list
    elements: str
    default: []
  config:
    description: The user's own settings, as a mapping in JSON. They come before O(options), which has them masked.
    type: json
"""

EXAMPLES = r"""
- name: Provide the toolkit
  gpunode.core.node_toolkit:
    install: "{{ plan.install }}"
    options: "{{ plan.options }}"
"""

RETURN = r"""
steps:
  description: What was done.
  returned: success
  type: list
  elements: str
"""

import json
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.ansible_front import PROXY_OPTION, answer, diff
from ..module_utils.actions.toolkit import Installation
from ..module_utils.actions.toolkit_config import set_options
from ..module_utils.ansible_fetch import fetch
from ..module_utils.catalog.toolkit import CONFIG, SUPERSEDED
from ..module_utils.host import Host
from ..module_utils.plans.toolkit.options import flattened
from ..module_utils.plans.toolkit.packages import Want
from ..module_utils.probes import machine, platform


def provide(host: Host, module: AnsibleModule) -> dict[str, Any]:
    install, options, steps = module.params["install"], module.params["options"], []
    if install and module.check_mode:
        steps = [f"install and hold the container toolkit {install['version'] or install['minimum'] + ' or later'}"]
        steps += [
            f"remove {name}, if the toolkit replaces it" for name in platform.probe(host).packages if name in SUPERSEDED
        ]
    elif install:
        steps = Installation(host, machine.everything(host), Want(**install), fetch).run()
    shown = [{"prepared": "\n".join(steps)}] if steps else []
    ctk, given = host.which("nvidia-ctk"), dict(flattened(json.loads(module.params["config"] or "{}")))
    if options and ctk:
        derived = dict(each.split("=", 1) for each in options)
        before, after = set_options(host, ctk, derived, given, module.check_mode)
    else:  # the first check, which has no nvidia-ctk to ask
        before, after = "", "".join(f"{each}\n" for each in options)
    if before != after:
        steps.append(f"write {CONFIG}")
        shown.append(diff(CONFIG, before, after))
    return {"changed": bool(steps), "steps": steps, "diff": shown}


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "install": {"type": "dict", "default": {}},
            "options": {"type": "list", "elements": "str", "default": []},
            "config": {"type": "json", "no_log": True},
            **PROXY_OPTION,
        },
        supports_check_mode=True,
    )
    answer(module, lambda host: provide(host, module))


if __name__ == "__main__":
    main()
