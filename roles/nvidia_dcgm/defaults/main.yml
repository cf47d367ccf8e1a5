---
nvidia_dcgm_source: auto
nvidia_dcgm_version: ""
nvidia_dcgm_exporter_version: ""

# Left out, these stay as an earlier run set them, so they are not defined here. A new node gets these values.
# nvidia_dcgm_enabled: auto
# nvidia_dcgm_proprietary: true
# nvidia_dcgm_listen: 127.0.0.1:5555
# nvidia_dcgm_exporter: false
# nvidia_dcgm_exporter_listen: 127.0.0.1:9400
# nvidia_dcgm_exporter_counters: ""
# nvidia_dcgm_manage_repository: auto
# nvidia_dcgm_repository_url: ""
# nvidia_dcgm_key_fingerprint: ""
