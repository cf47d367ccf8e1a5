#!/usr/bin/python
# Copyright (c) gpunode.core contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: node_query
short_description: Run a module that only reads, by the cheapest way
description:
  - If the node's C(gpunode) command is byte for byte this collection's, that answers, and no module is sent.
  - Otherwise, and after any failure, the module runs. The result is the module's.
extends_documentation_fragment:
  - gpunode.core.attributes.read_only
  - gpunode.core.attributes.internal
options:
  module:
    description: The module.
    type: str
    choices: [gpu_facts, doctor_info]
    required: true
  arguments:
    description: Its arguments.
    type: dict
    required: true
"""

EXAMPLES = "\n# See the tasks that call it.\n"

RETURN = "\n# See the tasks that call it.\n"
