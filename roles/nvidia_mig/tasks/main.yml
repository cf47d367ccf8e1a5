---
# Each step is a phase of gpunode_common, as in `provision`. A phase runs the file of its name here, if it has work.
- name: Look at the node, and plan the MIG layout
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common}
  vars: {__gpunode_common_roles: [nvidia_mig]}  # noqa: var-naming[no-role-prefix]

- name: See that the GPUs can take it
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common, tasks_from: preflight}

- name: Change the layout
  block:
    - name: Drain the node, if that is asked for and its GPUs change
      ansible.builtin.import_role: {name: gpunode.core.gpunode_common, tasks_from: drain}

    - name: Write the unit that restores it at boot
      ansible.builtin.import_role: {name: gpunode.core.gpunode_common, tasks_from: files}

    - name: Bring the driver up, and hold the readiness target back
      ansible.builtin.import_role: {name: gpunode.core.gpunode_common, tasks_from: activate}

    - name: Cut the GPUs, and store the layout
      ansible.builtin.import_role: {name: gpunode.core.gpunode_common, tasks_from: configure}

    - name: Start the unit and the target, and return a drained node
      ansible.builtin.import_role: {name: gpunode.core.gpunode_common, tasks_from: finish}
  always:
    - name: Say why a node stays drained, or return it if nothing was changed
      ansible.builtin.import_role: {name: gpunode.core.gpunode_common, tasks_from: still_drained}

- name: Give the result
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common, tasks_from: result}
