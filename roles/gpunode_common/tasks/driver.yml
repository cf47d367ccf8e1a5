---
- name: Change the driver's packages
  ansible.builtin.include_tasks: install.yml
  vars: {__gpunode_common_phase: driver}
  when: __gpunode_common_plan.roles.driver | length > 0
