---
# Each step is a phase of gpunode_common, as in `provision`. A phase runs the file of its name here, if it has work.
# The phase `files` runs prepare.yml before it writes.
- name: Look at the node, and plan DCGM
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common}
  vars: {__gpunode_common_roles: [nvidia_dcgm]}  # noqa: var-naming[no-role-prefix]

- name: Install or remove DCGM, and tie its units into the boot order
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common, tasks_from: files}

- name: Bring the driver up
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common, tasks_from: activate}

- name: Run DCGM, and see that the exporter's metrics appear
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common, tasks_from: finish}

- name: Give the result
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common, tasks_from: result}
