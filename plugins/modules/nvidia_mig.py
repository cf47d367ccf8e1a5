#!/usr/bin/python
# Copyright (c) gpunode.core contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: nvidia_mig
short_description: Cut GPUs into a declared MIG layout
version_added: 1.0.0
author: gpunode.core contributors (!UNKNOWN)
description:
  - Sets the MIG mode and the instances of the chosen GPUs, makes their device nodes, and refreshes the CDI spec.
  - A GPU that has the layout is left alone. If one that must change is busy or too small, none is changed.
  - After a failure, the old layout is restored.
  - The layout does not outlast a reboot. The role C(gpunode.core.nvidia_mig) restores it at every boot.
extends_documentation_fragment:
  - gpunode.core.attributes
  - gpunode.core.attributes.saved_driver_root
options:
  layout:
    description:
      - Entries with the keys C(gpus), C(devices), C(enabled) and C(device_filter). Of those that choose a GPU, the last
        counts.
      - C(gpus) is C(all), the default, or a list of indexes, UUIDs, PCI addresses and models.
      - C(devices) maps profiles such as C(3g.20gb), C(1g.5gb+me) or C(1c.3g.20gb) to counts.
      - With C(enabled=false), MIG is off.
      - C(device_filter) narrows the choice to PCI ids, as in mig-parted.
    type: list
    elements: dict
  parted_file:
    description: A mig-parted file on the controller, in place of O(layout).
    type: path
  parted_config:
    description: The name of one of that file's configs. A file with only one needs none.
    type: str
  assume_idle:
    description: Counts only in check mode. A GPU that is in use is not refused, as before a drain.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Halve every GPU but the first
  gpunode.core.nvidia_mig:
    layout:
      - devices: {3g.40gb: 2}
      - gpus: [0]
        enabled: false

- name: Apply a config of mig-parted's
  gpunode.core.nvidia_mig:
    parted_file: config.yaml
    parted_config: all-balanced
"""

RETURN = r"""
steps:
  description: What was done. Empty in check mode.
  returned: success
  type: list
  elements: str
actions:
  description: What was done, or in check mode would be. Each has a C(verb), a C(subject) and a C(detail).
  returned: success
  type: list
  elements: dict
devices:
  description: The MIG devices that each GPU has now, by its PCI address, with the fields that the facts have.
  returned: success
  type: dict
reboot_reasons:
  description: Not empty when a GPU could not be reset, so that its mode stays pending and it has no instances yet.
  returned: success
  type: list
  elements: str
"""

from dataclasses import asdict
from typing import Any

from ..module_utils.ansible_front import NodeModule, answer, diff
from ..module_utils.base import values
from ..module_utils.base.actions import as_result
from ..module_utils.base.host import Host
from ..module_utils.concerns.mig.apply import Partitioner
from ..module_utils.concerns.mig.config import parse_layout


def partition(host: Host, module: NodeModule) -> dict[str, Any]:
    entries = parse_layout("layout", module.params["layout"])
    gpus = Partitioner(host, entries, values.optional_driver_root(module.params["driver_root"]))
    if module.check_mode:
        gpus.predict(module.params["assume_idle"])
    else:
        gpus.apply()
    reasons = [] if module.check_mode else gpus.reboot_reasons
    for warning in (*gpus.warnings, *(f"A reboot is due: {each}." for each in reasons)):
        module.warn(warning)
    before, after = ("".join(f"{line}\n" for line in lines) for lines in (gpus.before, gpus.after))
    return {
        "changed": bool(gpus.done) or before != after,
        "steps": gpus.done,
        **as_result(gpus.actions),
        "devices": {gpu.address: list(map(asdict, gpu.mig_devices)) for gpu in gpus.state.smi.gpus},
        "reboot_reasons": reasons,
        "diff": diff("MIG layout", before, after),
    }


def main() -> None:
    options = {
        "layout": {"type": "list", "elements": "dict"},
        "parted_file": {"type": "path"},
        "parted_config": {"type": "str"},
        "assume_idle": {"type": "bool", "default": False},
        "driver_root": {"type": "str"},
    }
    exclusive = [("layout", "parted_file"), ("layout", "parted_config")]
    answer(NodeModule(options, mutually_exclusive=exclusive, required_one_of=[("layout", "parted_file")]), partition)


if __name__ == "__main__":
    main()
