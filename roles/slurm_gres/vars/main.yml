---
__slurm_gres_plan: "{{ __gpunode_common_plan.plans.gres }}"
