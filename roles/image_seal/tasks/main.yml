---
- name: Refuse hosts that are not builders
  gpunode.core.node_builder:
    mode: "{{ gpunode_mode | default('') }}"

- name: Look at the node
  ansible.builtin.import_role:
    name: gpunode.core.gpunode_common

- name: Plan
  ansible.builtin.import_tasks: plan.yml

- name: Apply
  ansible.builtin.import_tasks: apply.yml
