---
argument_specs:
  main:
    short_description: Divide GPUs into a declared MIG layout, and restore it at every boot
    options:
      nvidia_mig_enabled:
        description:
          - V(auto), the default, applies the layout if one is given, and otherwise leaves the node as it is.
          - V(true) insists on a layout.
          - V(false) turns MIG off on the GPUs that an earlier run cut, and removes the unit and the stored layout.
        type: str
        choices:
          [auto, "true", "false", "yes", "no", "on", "off", "1", "0", "", null,
           Auto, "True", "False", "Yes", "No", "On", "Off", AUTO, "TRUE", "FALSE", "YES", "NO", "ON", "OFF"]
      nvidia_mig_layout:
        description:
          - Entries with the keys C(gpus), C(devices), C(enabled) and C(device_filter), as M(gpunode.core.nvidia_mig) takes them.
          - Of those that choose a GPU, the last counts.
        type: list
      nvidia_mig_parted_file:
        description: The path of a mig-parted file on the controller, in place of O(nvidia_mig_layout).
        type: str
        default: ""
      nvidia_mig_parted_config:
        description: The name of one of that file's configs. A file with only one needs none.
        type: str
        default: ""
      nvidia_mig_drain:
        description:
          - Consent to drain a node whose GPUs must change. It is verified afterwards, and returns to service.
          - The variables of the role C(gpunode.core.gpunode_upgrade) say how, except those for batches and for the driver.
        type: bool
        default: false
