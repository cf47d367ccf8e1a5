---
nvidia_mps_force: false

# Left out, these stay as an earlier run set them, so they are not defined here. A new node gets these values.
# nvidia_mps_enabled: auto
# nvidia_mps_gpus: all
# nvidia_mps_active_thread_percentage: 100
# nvidia_mps_pinned_memory_limit: none
# nvidia_mps_pipe_directory: /tmp/nvidia-mps
