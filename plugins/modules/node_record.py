#!/usr/bin/python
# Copyright (c) gpunode.core contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: node_record
short_description: Add to the list with which a run ends
description:
  - The collection's modules list their own actions. This is for those of other tasks, and for what cannot be seen yet.
extends_documentation_fragment:
  - gpunode.core.attributes.read_only
  - gpunode.core.attributes.internal
options:
  actions:
    description: Each has a C(verb) and a C(subject), and may have a C(detail) and say that it is not C(certain).
    type: list
    elements: dict
    required: true
"""

EXAMPLES = "\n# See the tasks that call it.\n"

RETURN = "\n# See the tasks that call it.\n"
