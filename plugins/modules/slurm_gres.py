#!/usr/bin/python
# Copyright (c) gpunode.core contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: slurm_gres
short_description: Write Slurm's gres.conf from the node's GPUs
version_added: 1.0.0
author: gpunode.core contributors (!UNKNOWN)
description:
  - Lists each GPU or MIG device by its device files, with the cores of its socket, and returns the matching C(Gres=).
  - A file that someone else wrote or edited is replaced only when asked, and one on a network file system never.
  - The role of the same name also has the file written at every boot.
extends_documentation_fragment:
  - gpunode.core.attributes
  - gpunode.core.attributes.saved_driver_root
options:
  state:
    description: V(absent) removes a file that this module wrote, and puts back the one that it replaced.
    type: str
    choices: [present, absent]
    default: present
  path:
    description: By default it is C(gres.conf) beside C(slurm.conf), or else in C(/etc/slurm).
    type: str
    default: ""
  type:
    description: V(auto) takes the model, such as C(a100). V(none) leaves C(Type=) out. Anything else is the type.
    type: str
    default: auto
  cores:
    description:
      - What Slurm takes for a socket, V(socket) or V(numa). V(none) leaves C(Cores=) out.
      - V(auto) goes by C(slurm.conf).
    type: str
    choices: [auto, socket, numa, none]
    default: auto
  mps:
    description: The shares of C(gres/mps) on each whole GPU. V(true) is 100.
    type: int
    default: 0
  on_conflict:
    description: What to do about a file that someone else wrote or edited. V(replace) keeps a backup.
    type: str
    choices: [fail, replace]
    default: fail
  detect:
    description: With V(false), the file lists no device and no driver is needed, as in an image.
    type: bool
    default: true
  restart:
    description: Restart a running slurmd that has read another file. Drain the node first.
    type: bool
    default: false
  interrupt_jobs:
    description: Change the file although Slurm jobs run on the node.
    type: bool
    default: false
  mig_layout:
    description:
      - Counts only in check mode. The GPUs are described as this layout of M(gpunode.core.nvidia_mig) would leave them.
      - The numbers of device files that do not exist yet are shown as C(N).
    type: list
    elements: dict
    default: []
"""

EXAMPLES = r"""
- name: Describe the GPUs, with MPS
  gpunode.core.slurm_gres:
    mps: 100

- name: Show the node's line for slurm.conf
  ansible.builtin.debug:
    msg: "NodeName={{ inventory_hostname }} Gres={{ ansible_facts['slurm_gres'] }}"
"""

RETURN = r"""
ansible_facts:
  description: Facts to add.
  returned: when the GPUs were looked at
  type: complex
  contains:
    slurm_gres:
      description: The value of C(Gres=) for the node's line in C(slurm.conf).
      type: str
      sample: gpu:a100:7,gpu:a100_3g.20gb:2,mps:700
path:
  description: The file.
  returned: success
  type: str
backup_file:
  description: The copy of someone else's file, if one was replaced.
  returned: success
  type: str
actions:
  description: What was done, or in check mode would be. Each has a C(verb), a C(subject) and a C(detail).
  returned: success
  type: list
  elements: dict
restarted:
  description: Whether slurmd was restarted.
  returned: success
  type: bool
restart_due:
  description: Whether slurmd has been running since before the file changed.
  returned: success
  type: bool
"""

from typing import Any

from ..module_utils.ansible_front import NodeModule, answer, diff
from ..module_utils.base import values
from ..module_utils.base.actions import DELETE, RESTART, RESTART_DUE, WRITE, Action, as_result
from ..module_utils.base.host import Host
from ..module_utils.concerns.gres import apply as gres
from ..module_utils.concerns.gres.catalog import UNIT
from ..module_utils.concerns.gres.config import normalized, read_config
from ..module_utils.concerns.mig.config import parse_layout


def converge(host: Host, module: NodeModule) -> dict[str, Any]:
    given, config = module.params, read_config(module.params)
    present = given["state"] == "present"
    if present:
        root = values.optional_driver_root(given["driver_root"])
        entries = parse_layout("mig_layout", given["mig_layout"])
        change = gres.write(host, config, given["detect"], root, module.check_mode, given["interrupt_jobs"], entries)
    else:
        change = gres.release(host, config.path, module.check_mode, given["interrupt_jobs"])
    due = gres.restart_is_due(host, change)
    restarted = due and given["restart"]
    if restarted and not module.check_mode:
        gres.restart(host)
    actions = []
    if change.changed:
        listed = f"Gres={change.gres}" if change.gres else ""
        actions.append(Action(WRITE if change.after else DELETE, change.path, listed, change.is_certain))
    if due:
        actions.append(Action(RESTART if restarted else RESTART_DUE, UNIT, certain=change.is_certain))
    return {
        **as_result(actions),
        "changed": change.changed or restarted,
        "path": change.path,
        "backup_file": change.backup_file,
        "restarted": restarted,
        "restart_due": due and not restarted,
        "diff": diff(change.path, change.before, change.after),
        **({"ansible_facts": {"slurm_gres": change.gres}} if present and given["detect"] else {}),
    }


def main() -> None:
    options = {
        "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
        "path": {"type": "str", "default": ""},
        "type": {"type": "str", "default": "auto"},
        "cores": {"type": "str", "choices": ["auto", "socket", "numa", "none"], "default": "auto"},
        "mps": {"type": "int", "default": 0},
        "on_conflict": {"type": "str", "choices": ["fail", "replace"], "default": "fail"},
        "detect": {"type": "bool", "default": True},
        "restart": {"type": "bool", "default": False},
        "interrupt_jobs": {"type": "bool", "default": False},
        "mig_layout": {"type": "list", "elements": "dict", "default": []},
        "driver_root": {"type": "str"},
    }
    normalizers = dict.fromkeys(("type", "cores", "mps"), normalized)
    answer(NodeModule(options, normalizers), converge)


if __name__ == "__main__":
    main()
