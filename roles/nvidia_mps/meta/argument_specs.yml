---
argument_specs:
  main:
    short_description: Run the MPS control daemon with its limits
    options:
      nvidia_mps_enabled:
        description: V(true) sets MPS up, V(false) removes it, and V(auto), the default, keeps what an earlier run set up.
        type: str
        choices:
          [auto, "true", "false", "yes", "no", "on", "off", "1", "0", "", null,
           Auto, "True", "False", "Yes", "No", "On", "Off", AUTO, "TRUE", "FALSE", "YES", "NO", "ON", "OFF"]
      nvidia_mps_gpus:
        description:
          - The GPUs to serve, as V(all), models, indexes, UUIDs or PCI addresses.
          - Those in MIG mode are left out, and refused when named singly.
        type: raw
        default: all
      nvidia_mps_active_thread_percentage:
        description: The share of a GPU's threads that one client may use, from 1 to 100, as V(50) or V(50%). It holds for all GPUs.
        type: raw
        default: 100
      nvidia_mps_pinned_memory_limit:
        description:
          - The GPU memory that one client may allocate, such as V(10Gi) or V(10240M), or V(none).
          - A size needs a unit, and all units are binary, so V(10G) and V(10GB) are the same size.
          - Or a mapping from GPUs, named as in O(nvidia_mps_gpus), to such sizes.
          - One GPU's entry outranks its model's, and that outranks V(all).
        type: raw
        default: none
      nvidia_mps_pipe_directory:
        description: Where clients find the daemon. With another than the default, they need E(CUDA_MPS_PIPE_DIRECTORY).
        type: str
        default: /tmp/nvidia-mps
      nvidia_mps_force:
        description: Consent to stop a daemon that has clients, and to start one on GPUs where jobs run without it.
        type: bool
        default: false
