---
- name: Run the roles that have work in the phase {{ __gpunode_common_phase }}
  ansible.builtin.include_role:
    name: gpunode.core.{{ __gpunode_common_role }}
    tasks_from: "{{ __gpunode_common_phase }}"
  loop: "{{ __gpunode_common_plan.roles[__gpunode_common_phase] }}"
  loop_control:
    loop_var: __gpunode_common_role
    # Ansible merges equal includes of all hosts, which reorders them where the lists differ. This keeps those apart.
    extended: true
