#!/usr/bin/python
# Copyright (c) gpunode.core contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: node_plan
short_description: Decide what the roles must change, and which phases have work
description:
  - Runs on the controller, from the facts of M(gpunode.core.gpu_facts) and the play's variables.
  - Fails on a request that cannot be met.
extends_documentation_fragment:
  - gpunode.core.attributes.read_only
  - gpunode.core.attributes.internal
options:
  roles:
    description: The roles to plan. V([all]) stands for those of the playbook C(provision) that the run's tags choose.
    type: list
    elements: str
  provided:
    description: What the plans of roles before these provide. In check mode, the node does not show their changes.
    type: dict
  former:
    description: This run's plan, to be brought up to date now that O(roles) have installed packages.
    type: dict
  after:
    description: With O(former), the phase that has installed packages.
    type: str
    choices: [before_driver, driver, prepare]
  drained:
    description: With O(former), plans all of it anew, now that the node is drained or is known to need no drain.
    type: bool
"""

EXAMPLES = "\n# See the tasks that call it.\n"

RETURN = "\n# See the tasks that call it.\n"
