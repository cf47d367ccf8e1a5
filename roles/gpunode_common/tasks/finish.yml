---
- name: Start the boot chain's units and the target, and handle a reboot that they made due
  ansible.builtin.include_tasks: activation.yml
  vars: {__gpunode_common_configure_follows: false}
  when: __gpunode_common_plan.holds_target

- name: Let the roles start what follows the target
  ansible.builtin.import_tasks: roles.yml
  vars: {__gpunode_common_phase: finish}
