---
- name: Install what must come before the driver
  ansible.builtin.include_tasks: install.yml
  vars: {__gpunode_common_phase: before_driver}
  when: __gpunode_common_plan.roles.before_driver | length > 0
