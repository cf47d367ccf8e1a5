---
# Left out, these stay as an earlier run set them, so they are not defined here. A new node gets these values.
# nvidia_settings_enabled: auto
# nvidia_settings_gpus: all
# nvidia_settings_power_limit: ""
# nvidia_settings_application_clocks: ""
# nvidia_settings_locked_clocks: ""
# nvidia_settings_locked_memory_clocks: ""
# nvidia_settings_ecc: ""
# nvidia_settings_compute_mode: ""
# nvidia_settings_per_gpu: []
