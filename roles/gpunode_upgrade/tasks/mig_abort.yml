---
- name: Decide whether the node may return all the same
  gpunode.core.fleet_rollout: {step: mig_failure}
  register: __gpunode_upgrade_fitness

- name: Return a node that is unchanged, and keep any other drained
  ansible.builtin.import_tasks: mig_release.yml

# Also when all else went well, or a play with `serial` would go on to drain every node.
- name: Fail a node that stays drained
  ansible.builtin.fail:
    msg: >-
      The node stays drained: {{ __gpunode_upgrade_fitness.reason.rstrip('.') }}. {{ __gpunode_upgrade_fitness.way_out }}
  when: not __gpunode_upgrade_fitness.fit
