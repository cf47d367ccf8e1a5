#!/usr/bin/python
# Copyright (c) gpunode.core contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: node_manifest
short_description: Describe an image in a manifest and a CycloneDX SBOM
version_added: 1.0.0
author: gpunode.core contributors (!UNKNOWN)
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

EXAMPLES = r"""
- name: Describe the image
  gpunode.core.node_manifest:
    output: /srv/images
"""

RETURN = r"""
manifest:
  description: The manifest.
  returned: success
  type: dict
tags:
  description: Its versions, as tags for the image.
  returned: success
  type: dict
remarks:
  description: On which machines the image will not work, in lines for people.
  returned: success
  type: list
  elements: str
folder:
  description: Where the controller's copies are.
  returned: when there are any
  type: str
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.ansible_front import answer, diff
from ..module_utils.actions import manifest
from ..module_utils.catalog.manifest import MANIFEST
from ..module_utils.host import Host
from ..module_utils.plans.manifest import remarks, tags
from ..module_utils.probes import machine


def describe(host: Host, module: AnsibleModule) -> dict[str, Any]:
    given = module.params
    state = machine.everything(host, given["driver_root"])
    described, sbom, changes = manifest.write(host, state, given["target_gpus"], given["kept"], module.check_mode)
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
    module = AnsibleModule(
        argument_spec={"driver_root": text, "target_gpus": texts, "kept": texts, "output": text},
        supports_check_mode=True,
    )
    answer(module, lambda host: describe(host, module))


if __name__ == "__main__":
    main()
