---
# Each step is a phase of gpunode_common, as in `provision`. A phase runs the file of its name here, if it has work.
- name: Look at the node, and plan the driver
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common}
  vars: {__gpunode_common_roles: [nvidia_driver]}  # noqa: var-naming[no-role-prefix]

- name: Install, change or remove the driver, and prove its module
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common, tasks_from: driver}

- name: Record the variables for later runs
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common, tasks_from: files}

- name: Rebuild the initramfs, load the driver, and handle a reboot that is due
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common, tasks_from: activate}

- name: Give the result
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common, tasks_from: result}
