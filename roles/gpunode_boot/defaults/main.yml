---
# Left out, these stay as an earlier run set them, so they are not defined here. A new node gets these values.
# gpunode_boot_ready_timeout: 120
# gpunode_boot_metrics_file: ""
# gpunode_boot_metrics_interval: 300
# gpunode_boot_metrics_cuda: false
