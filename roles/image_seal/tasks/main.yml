---
- name: Refuse hosts that are not builders
  gpunode.core.node_builder:
    mode: "{{ gpunode_mode | default('') }}"

- name: Plan the seal, and refuse a machine that is in service
  ansible.builtin.import_tasks: plan.yml

- name: Write the manifest, and erase the builder's identity
  ansible.builtin.import_tasks: seal.yml
