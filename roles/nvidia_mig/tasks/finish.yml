---
- name: Verify a drained node, and return it to service
  ansible.builtin.include_role: {name: gpunode.core.gpunode_upgrade, tasks_from: mig_resume}
  when: __gpunode_upgrade_mig_drained | default(false)
