---
argument_specs:
  main:
    short_description: Install the gpunode command, and order engines and schedulers after gpunode-ready.target
    options:
      gpunode_boot_ready_timeout:
        description: Seconds to wait at boot for usable GPUs, after which the waiting services start without them.
        type: int
        default: 120
      gpunode_boot_metrics_file:
        description:
          - A C(.prom) file in the directory of node_exporter's textfile collector. A timer writes the doctor's verdict there.
          - Empty, the timer and the file that it wrote are removed.
        type: str
        default: ""
      gpunode_boot_metrics_interval:
        description:
          - Seconds from the end of one of the timer's runs to the start of the next, 10 to 86400.
          - The first run comes when the boot has ended.
        type: int
        default: 300
      gpunode_boot_metrics_cuda:
        description: Whether the timer's runs include the CUDA check, which takes each free GPU for a moment.
        type: bool
        default: false
