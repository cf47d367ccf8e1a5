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
    type: raw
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
    type: raw
  compute_mode:
    description: V(default), V(exclusive_process) or V(prohibited).
    type: raw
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
outlook:
  description: In check mode, the same changes in words.
  returned: success
  type: list
  elements: str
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

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.ansible_front import answer, diff
from ..module_utils.actions import settings
from ..module_utils.host import Host
from ..module_utils.plans import values
from ..module_utils.plans.settings import changes, wishes


def converge(host: Host, module: AnsibleModule) -> dict[str, Any]:
    given = module.params
    root = values.optional_driver_root(given["driver_root"])
    listed = settings.converge(
        host, wishes.rules(given), given["exclusive"], root, module.check_mode, given["interrupt_jobs"]
    )
    changed = [
        {"gpu": each.gpu.address, "setting": each.setting, "before": each.found, "after": each.wanted}
        for each in listed
        if each.differs
    ]
    sides = ("".join(f"{c['gpu']} {c['setting']}: {c[side]}\n" for c in changed) for side in ("before", "after"))
    unsupported = changes.unsupported(listed)
    for line in unsupported:
        module.warn(line)
    return {
        "changed": bool(changed),
        "changes": changed,
        "outlook": changes.outlook(listed) if module.check_mode else [],
        "diff": diff("GPU settings", *sides),
        "unsupported": unsupported,
        "reboot_reasons": changes.reboot_reasons(changes.pending(listed)),
    }


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "gpus": {"type": "raw", "default": "all"},
            **{setting: {"type": "raw"} for setting in wishes.READERS},
            "per_gpu": {"type": "list", "elements": "dict", "default": []},
            "exclusive": {"type": "bool", "default": False},
            "interrupt_jobs": {"type": "bool", "default": False},
            "driver_root": {"type": "str"},
        },
        supports_check_mode=True,
    )
    answer(module, lambda host: converge(host, module))


if __name__ == "__main__":
    main()
