#!/usr/bin/python
# Copyright (c) gpunode.core contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: node_activate
short_description: Put the files that the roles wrote into effect
description:
  - Rebuilds the initramfs, reloads systemd, loads the modules, makes the device nodes, settles nvidia-persistenced
    and starts C(gpunode-ready.target), each only where the node's state calls for it.
  - In check mode it rehearses that on the node as the run's earlier tasks would leave it.
extends_documentation_fragment:
  - gpunode.core.attributes
  - gpunode.core.attributes.internal
  - gpunode.core.attributes.driver_root
  - gpunode.core.attributes.unapplied
options:
  image:
    description: Rebuild the initramfs and start nothing.
    type: bool
    default: false
  force_reload:
    description: Reload systemd even when that takes the GPUs from running containers.
    type: bool
    default: false
  interrupt_jobs:
    description: Also take the steps that can end running jobs, and name no obstacle to a reboot.
    type: bool
    default: false
  configure_follows:
    description: Start neither the units that restore settings, MIG, MPS and C(gres.conf), nor the target.
    type: bool
    default: false
  left_out:
    description:
      - The roles whose daemons and units are left as they are, and on whose account no reboot is due.
      - The target is not started if it requires the unit of such a role, and that unit is down.
      - The initramfs, systemd's reload, the driver's modules and the device nodes are seen to all the same.
    type: list
    elements: str
    default: []
  plans:
    description: The plans of this run, by the name of their concern.
    type: dict
    default: {}
  assume_idle:
    description: In check mode, a drain would have ended the node's GPU containers.
    type: bool
    default: false
  may_reboot:
    description: The role reboots the node if that is due and harms no job.
    type: bool
    default: false
  configuring:
    description: The roles that change the GPUs themselves in this run, so that their units find nothing to do.
    type: list
    elements: str
    default: []
"""

EXAMPLES = "\n# See the tasks that call it.\n"

RETURN = "\n# See the tasks that call it.\n"

from dataclasses import replace
from typing import Any

from ..module_utils.ansible_front import NodeModule, answer, steps_taken
from ..module_utils.base.actions import REBOOT, reboots_due
from ..module_utils.base.host import Host
from ..module_utils.system.steps.apply.files import Entry, converge
from ..module_utils.system.steps.apply.unapplied import UNAPPLIED_OPTION, with_files
from ..module_utils.workflows.provision.activation import reboot_reasons
from ..module_utils.workflows.provision.apply import Activation, Rehearsal

# The obstacle to a reboot, for scripts/bootstrap.sh, which reboots by itself.
REBOOT_WAITS = "/run/gpunode/reboot-waits"


def begin(host: Host, module: NodeModule) -> Activation:
    given, unapplied = module.params, module.params["unapplied"]
    options = {"spare_jobs": not given["interrupt_jobs"], "plans": given["plans"], "left_out": given["left_out"]}
    if not module.check_mode:
        return Activation(host, given["driver_root"], **options)
    overlay = with_files(host, unapplied.get("files", ()))
    installed = unapplied.get("installed", {})
    return Rehearsal.once_installed(overlay, given["driver_root"], installed, given["assume_idle"], **options)


def activate(host: Host, module: NodeModule) -> dict[str, Any]:
    given, activation = module.params, begin(host, module)
    activation.for_next_boot()
    reasons = []
    if not given["image"]:
        activation.now(given["force_reload"], given["configure_follows"])
        foreseen = given["unapplied"].get("reboot_reasons", ())
        reasons = list(dict.fromkeys((*reboot_reasons(activation.state, given["left_out"]), *foreseen)))
    for reason in activation.left_undone:
        module.warn(f"A step was left out. {reason}")
    obstacle = activation.reboot_obstacle() if reasons else ""
    if not module.check_mode:
        converge(host, [Entry(REBOOT_WAITS, obstacle.encode() or None)], check_mode=False)
    reboots = bool(reasons) and given["may_reboot"] and not obstacle
    for_reboot = [replace(each, verb=REBOOT) if reboots else each for each in reboots_due(reasons)]
    usable = activation.gpus_usable
    if module.check_mode:  # the modules that follow need GPUs that answer now
        usable = (usable or reboots) and activation.state.smi.status == "ok"
    return {
        **steps_taken(activation.done, [*activation.actions(given["configuring"]), *for_reboot]),
        "gpus_usable": usable,
        "reboot_reasons": reasons,
        "reboot_obstacle": obstacle,
        "reboots": reboots,
    }


def main() -> None:
    options = {
        "driver_root": {"type": "str", "default": ""},
        "image": {"type": "bool", "default": False},
        "force_reload": {"type": "bool", "default": False},
        "interrupt_jobs": {"type": "bool", "default": False},
        "configure_follows": {"type": "bool", "default": False},
        "left_out": {"type": "list", "elements": "str", "default": []},
        "plans": {"type": "dict", "default": {}},
        "assume_idle": {"type": "bool", "default": False},
        "may_reboot": {"type": "bool", "default": False},
        "configuring": {"type": "list", "elements": "str", "default": []},
        **UNAPPLIED_OPTION,
    }
    answer(NodeModule(options), activate)


if __name__ == "__main__":
    main()
