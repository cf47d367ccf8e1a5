#!/usr/bin/python
# Copyright (c) gpunode.core contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: node_builder
short_description: Refuse to seal hosts that were not meant as builders
description: Runs on the controller, from the inventory, and fails on every host if one host of the play is no builder.
extends_documentation_fragment:
  - gpunode.core.attributes.read_only
  - gpunode.core.attributes.internal
options:
  mode:
    description: The C(gpunode_mode) that the user set, if any.
    type: str
    default: ""
"""

EXAMPLES = "\n# See the tasks that call it.\n"

RETURN = "\n# See the tasks that call it.\n"
