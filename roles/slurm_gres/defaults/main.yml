---
slurm_gres_restart: false

# Left out, these stay as an earlier run set them, so they are not defined here. A new node gets these values.
# slurm_gres_enabled: auto
# slurm_gres_path: ""
# slurm_gres_type: auto
# slurm_gres_cores: auto
# slurm_gres_mps: 0
# slurm_gres_on_conflict: fail
