---
argument_specs:
  main:
    short_description: Run Fabric Manager, NVLSM and IMEX on the hardware that needs them
    options:
      nvidia_fabric_enabled:
        description:
          - V(auto), the default, goes by the switches that are found and by C(gpunode_target_gpus).
          - V(true) asks for Fabric Manager in any case. It still starts only where there are switches.
          - V(false) leaves the fabric to others, so that nothing is installed, started, checked or waited for.
        type: str
        choices:
          [auto, "true", "false", "yes", "no", "on", "off", "1", "0", "", null,
           Auto, "True", "False", "Yes", "No", "On", "Off", AUTO, "TRUE", "FALSE", "YES", "NO", "ON", "OFF"]
