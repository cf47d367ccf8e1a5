---
# Each step is a phase of gpunode_common, as in `provision`.
- name: Look at the node, and plan the boot order
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common}
  vars: {__gpunode_common_roles: [gpunode_boot]}  # noqa: var-naming[no-role-prefix]

- name: Write the readiness target, the waits of its consumers and the timer for metrics
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common, tasks_from: files}

- name: Start the target
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common, tasks_from: activate}

- name: Give the result
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common, tasks_from: result}
