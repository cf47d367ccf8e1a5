---
- name: Check the rollout's variables
  gpunode.core.fleet_rollout:
    step: config
    variables: "{{ __gpunode_upgrade_rollout_variables }}"
  register: __gpunode_upgrade_rollout

# A file that Ansible cannot parse ends the whole run, which must not happen in mid-upgrade.
- name: Parse your task files without running them
  ansible.builtin.include_tasks:
    file: "{{ __gpunode_upgrade_file }}"
    apply: {when: false}
  loop: "{{ __gpunode_upgrade_rollout.task_files }}"
  loop_control:
    loop_var: __gpunode_upgrade_file

- name: Find the node in the scheduler
  ansible.builtin.include_tasks: find_in_scheduler.yml
  when: __gpunode_upgrade_rollout.uses_scheduler
