---
- name: Run MPS
  ansible.builtin.import_role: {name: gpunode.core.nvidia_mps, tasks_from: gpus}
- name: Describe the GPUs to Slurm
  ansible.builtin.import_role: {name: gpunode.core.slurm_gres, tasks_from: write}
- name: Finish the boot chain
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common, tasks_from: after_parts}
- name: Describe the GPUs as a reboot left them
  ansible.builtin.import_role: {name: gpunode.core.slurm_gres, tasks_from: write}
  when: __gpunode_common_rebooted.gpus_usable | default(false) and not ansible_check_mode
- name: Run DCGM
  ansible.builtin.import_role: {name: gpunode.core.nvidia_dcgm, tasks_from: start}
