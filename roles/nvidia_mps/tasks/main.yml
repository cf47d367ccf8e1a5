---
# Each step is a phase of gpunode_common, as in `provision`. A phase runs the file of its name here, if it has work.
# The phase `files` runs prepare.yml before it writes.
- name: Look at the node, and plan MPS
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common}
  vars: {__gpunode_common_roles: [nvidia_mps]}  # noqa: var-naming[no-role-prefix]

- name: See that the pipe directory may be used
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common, tasks_from: preflight}

- name: Install MPS, stop a daemon that must change, and write its limits and its unit
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common, tasks_from: files}

- name: Bring the driver up, and hold the readiness target back
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common, tasks_from: activate}

- name: Run the daemon with its limits
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common, tasks_from: configure}

- name: Start the unit and the target
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common, tasks_from: finish}

- name: Give the result
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common, tasks_from: result}
