---
# Nothing starts here. One activation, and so one daemon-reload at most, puts all of it into effect.
- name: Write the command, the module options and the units
  gpunode.core.node_files:
    files: "{{ __gpunode_common_plan.files }}"
  when: __gpunode_common_plan.files | length > 0

# Before the steps whose failure they may explain.
- name: Say what is worth knowing
  ansible.builtin.debug:
    msg: "{{ __gpunode_common_plan.notes }}"
  when: __gpunode_common_plan.notes | length > 0

- name: Serve each role that has something to install or to stop first
  ansible.builtin.include_tasks: prepare.yml
  loop: "{{ __gpunode_common_plan.to_prepare }}"
  loop_control:
    loop_var: __gpunode_common_next
    label: "{{ __gpunode_common_next.role }}"
    extended: true  # as in roles.yml
