#!/usr/bin/python
# Copyright (c) gpunode.core contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: fleet_rollout
short_description: Decide how a rolling upgrade goes on
description:
  - Runs on the controller, from what the role C(gpunode.core.gpunode_upgrade) has registered on the play's hosts.
extends_documentation_fragment:
  - gpunode.core.attributes.read_only
  - gpunode.core.attributes.internal
options:
  step:
    description:
      - V(check_play) refuses a play that would not keep the batches in order, an AWX job slice and C(ansible-pull).
      - For one node, V(config) checks the variables, V(names) lists what a scheduler may call it, and V(fitness) says
        whether it may return to service.
      - For the fleet, V(schedule) makes the batches, V(check_budget) says whether one may start, and
        V(report) sums up.
      - V(check_acceptance) refuses a node that an acceptance test could not verify.
        V(acceptance) fails one that has not passed it.
        V(suspicion) says whether one takes it again after a rollback.
      - For a change of MIG layout, V(mig_drain) says whether the node is drained, V(mig_fitness) whether it may return
        after the change, and V(mig_failure) whether it may although the run did not return it.
    type: str
    choices: [check_play, config, names, schedule, check_budget, fitness, report, check_acceptance, acceptance,
              suspicion, mig_drain, mig_fitness, mig_failure]
    required: true
  variables:
    description: The role's variables, for V(config).
    type: dict
    default: {}
  hostname:
    description: The node's own name, for V(names).
    type: str
    default: ""
  batch:
    description: The number of the batch, for V(check_budget). The canary is V(0).
    type: int
    default: 0
"""

EXAMPLES = "\n# See the tasks that call it.\n"

RETURN = "\n# See the tasks that call it.\n"
