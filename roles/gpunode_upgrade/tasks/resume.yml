---
- name: Decide whether the node is fit for service
  gpunode.core.fleet_rollout: {step: fitness}
  register: __gpunode_upgrade_fitness

- name: Return it, or keep it drained
  ansible.builtin.import_tasks: release.yml
