#!/usr/bin/python
# Copyright (c) gpunode.core contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: nvidia_settings
short_description: Set the clocks, power limit, ECC mode and compute mode of NVIDIA GPUs
version_added: 1.0.0
author: gpunode.core contributors (!UNKNOWN)
description:
  - Checks every value against each GPU's own limits before it changes any GPU, and reads the result back.
  - A setting that is not given is left alone, and V(default) gives back the GPU's own.
  - A setting that a GPU does not support is skipped there, with a warning.
  - Only the ECC mode outlasts a reboot. The role C(gpunode.core.nvidia_settings) restores the others at boot.
notes:
  - C(nvidia-smi) cannot show a clock lock. So locks are sent at every run, and count as a change when they differ from
    those last sent in this boot, or when the clock runs above them.
  - Only an attempt tells whether a GPU supports locks, so check mode may predict one that is then skipped.
extends_documentation_fragment:
  - gpunode.core.attributes
  - gpunode.core.attributes.saved_driver_root
options:
  gpus:
    description: V(all), or GPUs by index, UUID, PCI address or model.
    type: raw
    default: all
  power_limit:
    description: Watts, such as V(300) or V(300 W), or V(min) or V(max).
    type: str
  application_clocks:
    description:
      - The memory and the graphics clock in MHz, such as V(1215,1410), or V(max).
      - Newer drivers have dropped them. They cannot go with O(locked_clocks).
    type: raw
  locked_clocks:
    description: The graphics clock in MHz, a range such as V(210,1410), or V(max).
    type: raw
  locked_memory_clocks:
    description: The same for the memory clock.
    type: raw
  ecc:
    description:
      - V(on) or V(off), from the next reboot.
      - V(default) is the mode that the GPU had before a run with O(exclusive=true) first set it.
    type: str
    choices: ["on", "off", default]
  compute_mode:
    description: Whether several processes, one or none may compute on a GPU.
    type: str
    choices: [default, exclusive_process, prohibited]
  per_gpu:
    description: Entries with C(gpus) and any of the settings. Each overrides what comes before it.
    type: list
    elements: dict
    default: []
  exclusive:
    description: Also give back the default of each setting that an earlier exclusive run made and this one lacks.
    type: bool
    default: false
  interrupt_jobs:
    description: Change clocks, restrict the compute mode or lower the power limit although a job has the GPU open.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Hold two GPUs steady for a benchmark
  gpunode.core.nvidia_settings:
    gpus: [0, 1]
    locked_clocks: max
    power_limit: 300 W

- name: Let them go
  gpunode.core.nvidia_settings:
    locked_clocks: default
    power_limit: default
"""

RETURN = r"""
changes:
  description: Each has C(gpu), which is its PCI address, C(setting), C(before) and C(after).
  returned: success
  type: list
  elements: dict
actions:
  description: What was done, or in check mode would be. Each has a C(verb), a C(subject) and a C(detail).
  returned: success
  type: list
  elements: dict
unsupported:
  description: The settings that were skipped, with the GPUs and the reason.
  returned: success
  type: list
  elements: str
reboot_reasons:
  description: What only a reboot will put into effect.
  returned: success
  type: list
  elements: str
"""

from typing import Any

from ..module_utils.ansible_front import NodeModule, answer, diff
from ..module_utils.base import values
from ..module_utils.base.actions import as_result
from ..module_utils.base.host import Host
from ..module_utils.concerns.settings import apply as settings
from ..module_utils.concerns.settings import changes, config


def converge(host: Host, module: NodeModule) -> dict[str, Any]:
    given = module.params
    root = values.optional_driver_root(given["driver_root"])
    listed = settings.converge(
        host, config.rules(given), given["exclusive"], root, module.check_mode, given["interrupt_jobs"]
    )
    changed = [
        {"gpu": each.gpu.address, "setting": each.setting, "before": each.found, "after": each.wanted}
        for each in listed
        if each.differs
    ]
    sides = ("".join(f"{c['gpu']} {c['setting']}: {c[side]}\n" for c in changed) for side in ("before", "after"))
    unsupported, reasons = changes.unsupported(listed), changes.reboot_reasons(changes.pending(listed))
    for line in unsupported:
        module.warn(line)
    return {
        "changed": bool(changed),
        "changes": changed,
        **as_result(changes.actions(listed)),
        # After a real change, the activation finds these on the node.
        "unapplied": {"reboot_reasons": reasons} if module.check_mode and reasons else {},
        "diff": diff("GPU settings", *sides),
        "unsupported": unsupported,
        "reboot_reasons": reasons,
    }


def main() -> None:
    options = {
        "gpus": {"type": "raw", "default": "all"},
        "power_limit": {"type": "str"},
        "application_clocks": {"type": "raw"},
        "locked_clocks": {"type": "raw"},
        "locked_memory_clocks": {"type": "raw"},
        "ecc": {"type": "str", "choices": ["on", "off", "default"]},
        "compute_mode": {"type": "str", "choices": ["default", "exclusive_process", "prohibited"]},
        "per_gpu": {"type": "list", "elements": "dict", "default": []},
        "exclusive": {"type": "bool", "default": False},
        "interrupt_jobs": {"type": "bool", "default": False},
        "driver_root": {"type": "str"},
    }
    normalizers = dict.fromkeys(("power_limit", "ecc", "compute_mode"), config.normalized)
    answer(NodeModule(options, normalizers), converge)


if __name__ == "__main__":
    main()
