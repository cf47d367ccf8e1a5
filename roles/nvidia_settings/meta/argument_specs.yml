---
argument_specs:
  main:
    short_description: Set clocks, power limit, ECC and compute mode, and restore them at boot
    options:
      nvidia_settings_enabled:
        description:
          - V(auto), the default, and V(true) apply the settings that are given, and keep the others of an earlier run.
          - An empty value takes one back.
          - V(false) gives back the GPUs' defaults and removes the unit.
        type: str
        choices:
          [auto, "true", "false", "yes", "no", "on", "off", "1", "0", "", null,
           Auto, "True", "False", "Yes", "No", "On", "Off", AUTO, "TRUE", "FALSE", "YES", "NO", "ON", "OFF"]
      nvidia_settings_gpus:
        description: The GPUs that get the settings. V(all), or indexes, UUIDs, PCI addresses and models.
        type: raw
        default: all
      nvidia_settings_power_limit:
        description: Watts, such as V(300) or V(300 W), or V(min), V(max) or V(default). It is C(nvidia-smi -pl).
        type: str
      nvidia_settings_application_clocks:
        description:
          - Memory and graphics clock in MHz, such as V(1215,1410), or V(max) or V(default). Not with a lock.
          - It is C(nvidia-smi -ac), which NVIDIA has deprecated. Drivers from 590 on report none.
        type: raw
        default: ""
      nvidia_settings_locked_clocks:
        description:
          - The graphics clock in MHz, a range such as V(210,1410) or V(min,1200), V(max) or V(default).
          - It is C(nvidia-smi -lgc), from Volta on.
        type: raw
        default: ""
      nvidia_settings_locked_memory_clocks:
        description: The memory clock, in the forms of O(nvidia_settings_locked_clocks). It is C(nvidia-smi -lmc). Not on Hopper.
        type: raw
        default: ""
      nvidia_settings_ecc:
        description: V(on), V(off) or V(default). It is C(nvidia-smi -e), and a change makes a reboot due.
        type: str
        choices:
          ["", "on", "off", default, enabled, disabled, "true", "false", "yes", "no", "1", "0", null,
           "On", "Off", Default, Enabled, Disabled, "True", "False", "Yes", "No", "ON", "OFF", DEFAULT, ENABLED, DISABLED, "TRUE",
           "FALSE", "YES", "NO"]
      nvidia_settings_compute_mode:
        description: V(default), V(exclusive_process) or V(prohibited). It is C(nvidia-smi -c).
        type: str
        choices:
          ["", default, exclusive_process, prohibited, exclusive, exclusive-process, exclusive process, "off", "false", "no", none, "0",
           "2", "3", null,
           Default, Exclusive_process, Prohibited, Exclusive, Exclusive-process, Exclusive process, "Off", "False", "No", None,
           Exclusive_Process, Exclusive-Process, Exclusive Process, DEFAULT, EXCLUSIVE_PROCESS, PROHIBITED, EXCLUSIVE,
           EXCLUSIVE-PROCESS, EXCLUSIVE PROCESS, "OFF", "FALSE", "NO", NONE]
      nvidia_settings_per_gpu:
        description: Up to 256 entries with C(gpus) and settings, named without the prefix. Each overrides what comes before it.
        type: list
        elements: dict
        default: []
