#!/usr/bin/python
# Copyright (c) gpunode.core contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: node_builder
short_description: Refuse to seal hosts that were not meant as builders
version_added: 1.0.0
author: gpunode.core contributors (!UNKNOWN)
description:
  - Runs on the controller, from the inventory, and fails on every host if one host of the play is no builder.
extends_documentation_fragment:
  - gpunode.core.attributes.read_only
  - gpunode.core.attributes.internal
options:
  mode:
    description: The C(gpunode_mode) that the user set, if any.
    type: str
    default: ""
"""

EXAMPLES = r"""
- name: Refuse hosts that are not builders
  gpunode.core.node_builder:
    mode: "{{ gpunode_mode }}"
"""

RETURN = r"""
"""
