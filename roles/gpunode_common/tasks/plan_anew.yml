---
- name: Look again
  ansible.builtin.import_tasks: facts.yml

- name: Plan for the node as it is now
  gpunode.core.node_plan:
    former: "{{ __gpunode_common_former }}"
    drained: "{{ __gpunode_common_drained }}"
  register: __gpunode_common_plan

- name: Try again what the facts cannot tell
  ansible.builtin.import_tasks: preflight.yml
