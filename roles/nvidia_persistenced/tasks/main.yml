---
# Each step is a phase of gpunode_common, as in `provision`.
- name: Look at the node, and plan which unit owns nvidia-persistenced
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common}
  vars: {__gpunode_common_roles: [nvidia_persistenced]}  # noqa: var-naming[no-role-prefix]

- name: Make that unit the owner, and every other one harmless
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common, tasks_from: files}

- name: Leave exactly one daemon running
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common, tasks_from: activate}

- name: Give the result
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common, tasks_from: result}
