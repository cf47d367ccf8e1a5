---
- name: Settle the drain of a node that has not returned to service
  ansible.builtin.include_role: {name: gpunode.core.gpunode_upgrade, tasks_from: mig_abort}
  when: __gpunode_upgrade_mig_drained | default(false)
