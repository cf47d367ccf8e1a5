---
argument_specs:
  main:
    short_description: Install and run the DCGM that fits the driver, and its exporter
    options:
      nvidia_dcgm_enabled:
        description:
          - V(true) installs and runs DCGM. V(false) removes the one that this role installed.
          - V(auto), the default, is V(true) if the source, the version, the engine's address or the exporter is set.
          - Otherwise V(auto) keeps running what an earlier run set up.
        type: str
        choices:
          [auto, "true", "false", "yes", "no", "on", "off", "1", "0", "", null,
           Auto, "True", "False", "Yes", "No", "On", "Off", AUTO, "TRUE", "FALSE", "YES", "NO", "ON", "OFF"]
      nvidia_dcgm_source:
        description: V(auto) leaves alone a DCGM that someone else installed. V(nvidia) takes it over, and replaces DCGM 3.
        type: str
        choices: [auto, nvidia, Auto, Nvidia, AUTO, NVIDIA]
        default: auto
      nvidia_dcgm_version:
        description: As in V(4.5.2), or V(latest). When empty, the newest that has every package is installed once and then kept.
        type: str
        default: ""
      nvidia_dcgm_proprietary:
        description:
          - Also install the closed-source parts, which profiling on Ampere and older and some diagnostics need.
          - V(false) does not remove them.
        type: bool
        default: true
      nvidia_dcgm_listen:
        description: The host engine's IPv4 address and port. There is no password, so whoever reaches it can change the GPUs' settings.
        type: str
        default: 127.0.0.1:5555
      nvidia_dcgm_exporter:
        description: Also run dcgm-exporter, connected to that engine, and fail unless it has samples of every GPU.
        type: bool
        default: false
      nvidia_dcgm_exporter_version:
        description: The exporter's own version, or V(latest). When empty, the installed one is kept.
        type: str
        default: ""
      nvidia_dcgm_exporter_listen:
        description:
          - The exporter's address and port.
          - V(:9400) and V(0.0.0.0:9400) are every address, IPv6 too. One IPv6 address goes in brackets.
        type: str
        default: 127.0.0.1:9400
      nvidia_dcgm_exporter_counters:
        description:
          - A CSV file on the node that names the fields to export. By default it is the package's.
          - After editing it, restart C(nvidia-dcgm-exporter).
        type: str
        default: ""
      nvidia_dcgm_manage_repository:
        description: V(false) uses only the machine's repositories. V(auto), the default, follows C(nvidia_driver_manage_repositories).
        type: str
        choices:
          [auto, "true", "false", "yes", "no", "on", "off", "1", "0", "", null,
           Auto, "True", "False", "Yes", "No", "On", "Off", AUTO, "TRUE", "FALSE", "YES", "NO", "ON", "OFF"]
      nvidia_dcgm_repository_url:
        description: A mirror of NVIDIA's CUDA repositories. By default it is C(nvidia_driver_repository_url).
        type: str
        default: ""
      nvidia_dcgm_key_fingerprint:
        description: Of that repository's key. By default it is C(nvidia_driver_key_fingerprint), or else NVIDIA's.
        type: str
        default: ""
