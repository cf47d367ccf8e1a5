---
# Each step is a phase of gpunode_common, as in `provision`. A phase runs the file of its name here, if it has work.
- name: Look at the node, and plan the NVLink fabric
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common}
  vars: {__gpunode_common_roles: [nvidia_fabric]}  # noqa: var-naming[no-role-prefix]

- name: Install Fabric Manager, NVLSM and IMEX where the hardware needs them
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common, tasks_from: driver}

- name: Tie their units to the hardware and into the boot order
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common, tasks_from: files}

- name: Start them
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common, tasks_from: activate}

- name: Give the result
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common, tasks_from: result}
