#!/usr/bin/python
# Copyright (c) gpunode.core contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: node_plan
short_description: Decide what a role must change
version_added: 1.0.0
author: gpunode.core contributors (!UNKNOWN)
description:
  - Runs on the controller, from the facts of M(gpunode.core.gpu_facts), and fails on a request that cannot be met.
extends_documentation_fragment:
  - gpunode.core.attributes.read_only
  - gpunode.core.attributes.internal
options:
  concern:
    description: What to plan.
    type: str
    choices: [node, driver, fabric_packages, modules, persistenced, fabric, boot, toolkit, seal]
    required: true
  wishes:
    description: The role's variables, apart from those that a node keeps between runs, which are read from the play.
    type: dict
    default: {}
  shared:
    description: The shared variables, as the plan for V(node) cleaned them.
    type: dict
    default: {}
"""

EXAMPLES = r"""
- name: Plan the module options
  gpunode.core.node_plan:
    concern: modules
    shared: "{{ node_plan.shared }}"
"""

RETURN = r"""
files:
  description: Entries for M(gpunode.core.node_files).
  returned: when the concern has files
  type: list
  elements: dict
"""
