---
- name: Let the role prepare
  ansible.builtin.include_role:
    name: gpunode.core.{{ __gpunode_common_next.role }}
    tasks_from: prepare

- name: Bring its plan up to date
  ansible.builtin.include_tasks: update_plan.yml
  vars:
    __gpunode_common_phase: prepare
    __gpunode_common_installers: ["{{ __gpunode_common_next.role }}"]
  when: __gpunode_common_plan.plans[__gpunode_common_next.concern].needs.second_plan and not ansible_check_mode

# After its packages, so that a wrong repository or key is not kept for later runs.
- name: Write its files
  gpunode.core.node_files:
    files: "{{ __gpunode_common_next.writes | map('extract', __gpunode_common_plan.plans, 'files') | flatten }}"
