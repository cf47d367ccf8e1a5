---
- name: Look at the node, and plan the seal
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common}
  vars: {__gpunode_common_roles: [image_seal]}  # noqa: var-naming[no-role-prefix]

- name: Keep the seal's plan while the other roles run
  ansible.builtin.set_fact:
    __image_seal_plan: "{{ __gpunode_common_plan.plans.seal }}"

- name: See that the machine may be sealed
  ansible.builtin.import_tasks: preflight.yml
