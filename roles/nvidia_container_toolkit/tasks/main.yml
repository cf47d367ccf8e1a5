---
# Each step is a phase of gpunode_common, as in `provision`. A phase runs the file of its name here, if it has work.
# The phase `files` runs prepare.yml before it writes.
- name: Look at the node, and plan the container toolkit
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common}
  vars: {__gpunode_common_roles: [nvidia_container_toolkit]}  # noqa: var-naming[no-role-prefix]

- name: See that the engines' files can be merged
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common, tasks_from: preflight}

- name: Install the toolkit, and write the units that make the CDI spec
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common, tasks_from: files}

- name: Put the units into effect
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common, tasks_from: activate}

- name: Make the CDI spec, and give each engine the nvidia runtime
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common, tasks_from: configure}

- name: Give the result
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common, tasks_from: result}
