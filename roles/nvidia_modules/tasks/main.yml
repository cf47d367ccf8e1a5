---
# Each step is a phase of gpunode_common, as in `provision`.
- name: Look at the node, and plan the module options
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common}
  vars: {__gpunode_common_roles: [nvidia_modules]}  # noqa: var-naming[no-role-prefix]

- name: Block nouveau, and write the options and the modules' units
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common, tasks_from: files}

- name: Rebuild the initramfs, load the modules and make the device nodes
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common, tasks_from: activate}

- name: Give the result
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common, tasks_from: result}
