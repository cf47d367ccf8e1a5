#!/usr/bin/python
# Copyright (c) gpunode.core contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: playbook_names
short_description: Refuse a misspelling of a playbook's own variables
description: Runs on the controller, once, and looks at the names of the variables of every host of the play.
extends_documentation_fragment:
  - gpunode.core.attributes.read_only
  - gpunode.core.attributes.internal
options:
  playbook:
    description: The playbook's name in the collection, such as V(doctor).
    type: str
    required: true
"""

EXAMPLES = "\n# See the tasks that call it.\n"

RETURN = "\n# See the tasks that call it.\n"
