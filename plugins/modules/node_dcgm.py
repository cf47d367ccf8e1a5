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
  - gpunode.core.attributes.unapplied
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

from typing import Any

from ..module_utils.ansible_front import PROXY_OPTION, NodeModule, answer, steps_taken
from ..module_utils.ansible_fetch import fetch
from ..module_utils.base.actions import RESTART, START, Action
from ..module_utils.base.host import Host
from ..module_utils.concerns.dcgm import actions, packages
from ..module_utils.concerns.dcgm import apply as dcgm
from ..module_utils.concerns.dcgm.config import PackageConfig
from ..module_utils.node_state import State
from ..module_utils.registry import probes
from ..module_utils.system.packages.probe import platform
from ..module_utils.system.steps.apply.unapplied import UNAPPLIED_OPTION, with_files


def start(host: Host, module: NodeModule) -> dict[str, Any]:
    unapplied = module.params["unapplied"]
    if module.check_mode:
        host = with_files(host, unapplied.get("files", ()))
    state = probes.everything(host, module.params["driver_root"])
    units = dcgm.start(host, state, module.check_mode, replaced="dcgm" in unapplied.get("installed", ()))
    started = (Action(RESTART if state.systemd.active.get(unit) == "active" else START, unit) for unit in units)
    return steps_taken([f"start {unit}" for unit in units], started)


def foreseen(state: State, wanted: PackageConfig | None) -> dict[str, Any]:
    listed = actions.foreseen(state, wanted)
    if not wanted:
        return steps_taken([f"remove {name}" for name in packages.ours(state, state.dcgm.exporter_managed)], listed)
    steps = [f"install and hold {', '.join(names)}" for names, __ in packages.groups(state, wanted)]
    installed = {} if packages.are_in_place(state, wanted) else {"dcgm": True}
    return {**steps_taken(steps, listed), "unapplied": {"installed": installed}}


def work(host: Host, module: NodeModule) -> dict[str, Any]:
    given = module.params
    if given["action"] == "start":
        return start(host, module)
    state = probes.everything(host, given["driver_root"])
    wanted = PackageConfig(**given["packages"]) if given["action"] == "install" else None
    if module.check_mode:
        return foreseen(state, wanted)
    steps = dcgm.install(host, state, wanted, fetch) if wanted else dcgm.remove(host, state)
    return steps_taken(steps, actions.done(state, platform.probe(host)) if steps else [])


def main() -> None:
    options = {
        "action": {"type": "str", "choices": ["install", "remove", "start"], "required": True},
        "packages": {"type": "dict", "default": {}},
        "driver_root": {"type": "str", "default": ""},
        **PROXY_OPTION,
        **UNAPPLIED_OPTION,
    }
    answer(NodeModule(options), work)


if __name__ == "__main__":
    main()
