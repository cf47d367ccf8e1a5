---
# Each step is a phase of gpunode_common, as in `provision`. A phase runs the file of its name here, if it has work.
# The phase `files` runs prepare.yml before it writes.
- name: Look at the node, and plan gres.conf, with a readiness target for slurmd if there is none
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common}
  vars: {__gpunode_common_roles: [slurm_gres]}  # noqa: var-naming[no-role-prefix]

- name: See that the file may be written
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common, tasks_from: preflight}

- name: Take away a former file, and write the unit that writes gres.conf at boot
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common, tasks_from: files}

- name: Bring the driver up, and hold the readiness target back
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common, tasks_from: activate}

- name: Write gres.conf
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common, tasks_from: configure}

- name: Start the unit and the target
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common, tasks_from: finish}

- name: Give the result
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common, tasks_from: result}
