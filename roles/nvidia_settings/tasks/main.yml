---
# Each step is a phase of gpunode_common, as in `provision`. A phase runs the file of its name here, if it has work.
- name: Look at the node, and plan the GPUs' settings
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common}
  vars: {__gpunode_common_roles: [nvidia_settings]}  # noqa: var-naming[no-role-prefix]

- name: Store the settings, and write the unit that restores them at boot
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common, tasks_from: files}

- name: Bring the driver up, and hold the readiness target back
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common, tasks_from: activate}

- name: Give the GPUs their settings
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common, tasks_from: configure}

- name: Start the unit and the target, and handle a reboot for the ECC mode
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common, tasks_from: finish}

- name: Give the result
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common, tasks_from: result}
