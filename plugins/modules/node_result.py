#!/usr/bin/python
# Copyright (c) gpunode.core contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: node_result
short_description: End a node's run, and set the fact gpunode_result
description:
  - In check mode, the faults that the run would mend are shown as such.
extends_documentation_fragment:
  - gpunode.core.attributes.read_only
  - gpunode.core.attributes.internal
options:
  verify:
    description: Run M(gpunode.core.doctor_info), and return its result.
    type: bool
    default: false
  doctor:
    description: That module's arguments.
    type: dict
  kept:
    description: What earlier runs have set up and this one does not declare, for the summary.
    type: list
    elements: str
    default: []
"""

EXAMPLES = "\n# See the tasks that call it.\n"

RETURN = "\n# See the tasks that call it.\n"
