---
# Packages bring units and programs that the plans depend on.
- name: Look again
  ansible.builtin.import_tasks: facts.yml

- name: Plan what depends on the new packages
  gpunode.core.node_plan:
    former: "{{ __gpunode_common_plan }}"
    roles: "{{ __gpunode_common_installers }}"
    after: "{{ __gpunode_common_phase }}"
  register: __gpunode_common_plan
