---
- name: Drain the node, or take over an earlier run's drain
  ansible.builtin.include_role: {name: gpunode.core.gpunode_upgrade, tasks_from: mig_drain}
  when: __gpunode_common_plan.drain
