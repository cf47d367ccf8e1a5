---
nvidia_mig_enabled: auto
nvidia_mig_layout: []
nvidia_mig_parted_file: ""
nvidia_mig_parted_config: ""
nvidia_mig_drain: false
