#!/usr/bin/python
# Copyright (c) gpunode.core contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: node_steady
short_description: See in one execution whether a node is as declared, and works
description:
  - Asks the node's own C(gpunode) command, and plans on the controller from the play's variables.
  - Where that shows anything to change, to refuse or to fail, it leaves the node to the phases of C(provision).
extends_documentation_fragment:
  - gpunode.core.attributes.read_only
  - gpunode.core.attributes.internal
"""

EXAMPLES = "\n# See the tasks that call it.\n"

RETURN = "\n# See the tasks that call it.\n"
