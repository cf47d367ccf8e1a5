---
- name: Activate
  ansible.builtin.include_tasks: activation.yml
  vars:
    __gpunode_common_configure_follows: "{{ __gpunode_common_plan.holds_target }}"
  when: __gpunode_common_plan.activate
