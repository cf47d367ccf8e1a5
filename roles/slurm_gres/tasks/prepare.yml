---
- name: Take away the gres.conf that is no longer wanted, and restart slurmd if that is asked for
  gpunode.core.slurm_gres:
    state: absent
    path: "{{ item }}"
    restart: "{{ __slurm_gres_plan.restart and __slurm_gres_plan.config | length == 0 }}"
    interrupt_jobs: "{{ __gpunode_common_plan.shared.interrupt_jobs }}"
  loop: "{{ __slurm_gres_plan.release }}"
