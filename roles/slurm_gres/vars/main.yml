---
__slurm_gres_variables:
  slurm_gres_restart: "{{ slurm_gres_restart }}"
