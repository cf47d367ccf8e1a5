#!/usr/bin/python
# Copyright (c) gpunode.core contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: node_manifest
short_description: Describe an image in a manifest and a CycloneDX SBOM
description:
  - Writes C(/etc/gpunode/manifest.json) and C(/etc/gpunode/sbom.cdx.json) on the node.
  - Stores both on the controller too, with the tags that follow from the manifest in C(tags.json).
extends_documentation_fragment:
  - gpunode.core.attributes
  - gpunode.core.attributes.internal
  - gpunode.core.attributes.driver_root
options:
  target_gpus:
    description: The PCI ids of the GPUs that the image is made for.
    type: list
    elements: str
    default: []
  kept:
    description: What the seal is asked to leave.
    type: list
    elements: str
    default: []
  output:
    description:
      - The directory on the controller in which each host gets a folder.
      - By default C(gpunode-images) in the working directory, or none when the node is its own controller.
    type: str
    default: ""
"""

EXAMPLES = "\n# See the tasks that call it.\n"

RETURN = "\n# See the tasks that call it.\n"

from typing import Any

from ..module_utils.ansible_front import NodeModule, answer, diff
from ..module_utils.base.host import Host
from ..module_utils.base.layout import MANIFEST
from ..module_utils.concerns.seal.apply import write_manifest
from ..module_utils.concerns.seal.manifest import remarks, tags
from ..module_utils.registry import probes


def describe(host: Host, module: NodeModule) -> dict[str, Any]:
    given = module.params
    state = probes.everything(host, given["driver_root"])
    described, sbom, changes = write_manifest(host, state, given["target_gpus"], given["kept"], module.check_mode)
    return {
        "changed": bool(changes),
        "manifest": described,
        "sbom": sbom,
        "tags": tags(described),
        "remarks": remarks(described),
        "diff": [diff(MANIFEST, found.shown(), wanted.shown()) for found, wanted in changes if found.path == MANIFEST],
    }


def main() -> None:
    texts = {"type": "list", "elements": "str", "default": []}
    text = {"type": "str", "default": ""}
    options = {"driver_root": text, "target_gpus": texts, "kept": texts, "output": text}
    answer(NodeModule(options), describe)


if __name__ == "__main__":
    main()
