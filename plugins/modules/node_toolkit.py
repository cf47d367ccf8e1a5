#!/usr/bin/python
# Copyright (c) gpunode.core contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: node_toolkit
short_description: Install and hold the container toolkit's packages, and set its options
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

EXAMPLES = "\n# See the tasks that call it.\n"

RETURN = "\n# See the tasks that call it.\n"

import json
from typing import Any

from ..module_utils.ansible_front import PROXY_OPTION, NodeModule, answer, diff
from ..module_utils.ansible_fetch import fetch
from ..module_utils.base.actions import WRITE, Action, as_result
from ..module_utils.base.host import Host
from ..module_utils.concerns.toolkit import actions
from ..module_utils.concerns.toolkit.apply import Installation, set_options
from ..module_utils.concerns.toolkit.catalog import CONFIG, SUPERSEDED
from ..module_utils.concerns.toolkit.config import PackageConfig, flattened
from ..module_utils.registry import probes
from ..module_utils.system.packages.probe import platform


def provide(host: Host, module: NodeModule) -> dict[str, Any]:
    install, options, steps = module.params["install"], module.params["options"], []
    listed: list[Action] = []
    if install and module.check_mode:
        state = probes.everything(host)
        listed = actions.foreseen(state, PackageConfig(**install))
        steps = [f"install and hold the container toolkit {install['version'] or install['minimum'] + ' or later'}"]
        steps += [
            f"remove {name}, if the toolkit replaces it" for name in state.platform.packages if name in SUPERSEDED
        ]
    elif install:
        state = probes.everything(host)
        steps = Installation(host, state, PackageConfig(**install), fetch).run()
        listed = actions.done(state.platform, platform.probe(host)) if steps else []
    shown = [{"prepared": "\n".join(steps)}] if steps else []
    ctk, given = host.which("nvidia-ctk"), dict(flattened(json.loads(module.params["config"] or "{}")))
    if options and ctk:
        derived = dict(each.split("=", 1) for each in options)
        before, after = set_options(host, ctk, derived, given, module.check_mode)
    else:  # a first run in check mode, which has no nvidia-ctk to ask
        before, after = "", "".join(f"{each}\n" for each in options)
    if before != after:
        steps.append(f"write {CONFIG}")
        listed.append(Action(WRITE, CONFIG))
        shown.append(diff(CONFIG, before, after))
    return {"changed": bool(steps), "steps": steps, "diff": shown, **as_result(listed)}


def main() -> None:
    options = {
        "install": {"type": "dict", "default": {}},
        "options": {"type": "list", "elements": "str", "default": []},
        "config": {"type": "json", "no_log": True},
        **PROXY_OPTION,
    }
    answer(NodeModule(options), provide)


if __name__ == "__main__":
    main()
