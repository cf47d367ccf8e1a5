---
- name: See that the file may be written
  gpunode.core.slurm_gres:
    path: "{{ __slurm_gres_plan.config.path }}"
    type: "{{ __slurm_gres_plan.config.type }}"
    cores: "{{ __slurm_gres_plan.config.cores }}"
    mps: "{{ __slurm_gres_plan.config.mps }}"
    on_conflict: "{{ __slurm_gres_plan.config.on_conflict }}"
    detect: "{{ __slurm_gres_plan.sees_gpus }}"
    # With no GPUs to describe, there is nothing to compare with the file yet.
    interrupt_jobs: "{{ __gpunode_common_plan.shared.interrupt_jobs or not __slurm_gres_plan.sees_gpus }}"
    mig_layout: "{{ __gpunode_common_plan.provided.mig.mig_layout | default([]) }}"
    driver_root: "{{ __gpunode_common_plan.shared.driver_root }}"
  check_mode: true
  diff: false
  changed_when: false
  when: __slurm_gres_plan.config | length > 0

- name: See that the former file may be taken away
  gpunode.core.slurm_gres:
    state: absent
    path: "{{ item }}"
    interrupt_jobs: "{{ __gpunode_common_plan.shared.interrupt_jobs }}"
  loop: "{{ __slurm_gres_plan.release }}"
  check_mode: true
  diff: false
  changed_when: false
