---
- name: Let the roles install their packages
  ansible.builtin.import_tasks: roles.yml

- name: Bring the plans up to date
  ansible.builtin.include_tasks: update_plan.yml
  vars: {__gpunode_common_installers: "{{ __gpunode_common_plan.roles[__gpunode_common_phase] }}"}
  when: not ansible_check_mode
