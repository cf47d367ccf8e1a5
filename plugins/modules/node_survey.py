#!/usr/bin/python
# Copyright (c) gpunode.core contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: node_survey
short_description: Validate and plan the roles of the playbook provision in one task
version_added: 1.0.0
author: gpunode.core contributors (!UNKNOWN)
description:
  - Runs on the controller, as M(gpunode.core.node_plan) does, and also sees from the facts which steps a node can skip.
extends_documentation_fragment:
  - gpunode.core.attributes.read_only
  - gpunode.core.attributes.internal
options:
  node:
    description: The plan for the concern V(node).
    type: dict
    required: true
  driver:
    description: The plan for the concern V(driver).
    type: dict
    required: true
  wishes:
    description: By concern, what M(gpunode.core.node_plan) takes as its wishes.
    type: dict
    required: true
"""

EXAMPLES = r"""
- name: Plan the other roles
  gpunode.core.node_survey:
    node: "{{ node_plan }}"
    driver: "{{ driver_plan }}"
    wishes: "{{ variables_by_concern }}"
"""

RETURN = r"""
plans:
  description: The plan for each concern, apart from the optional parts.
  returned: success
  type: dict
due:
  description: Whether C(driver), C(files), C(toolkit) and C(parts) may have something to do.
  returned: success
  type: dict
settled:
  description: Whether none has, and no activation is needed either.
  returned: success
  type: bool
"""
