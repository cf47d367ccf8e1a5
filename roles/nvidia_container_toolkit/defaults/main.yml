---
nvidia_container_toolkit_version: ""
nvidia_container_toolkit_config: {}
nvidia_container_toolkit_docker_settings: {}

# Left out, these stay as an earlier run set them, so they are not defined here. A new node gets these values.
# nvidia_container_toolkit_source: auto
# nvidia_container_toolkit_minimum_version: 1.19.1
# nvidia_container_toolkit_engines: [auto]
# nvidia_container_toolkit_default_runtime: false
# nvidia_container_toolkit_restart: when_idle
# nvidia_container_toolkit_cdi: true
# nvidia_container_toolkit_manage_repository: true
# nvidia_container_toolkit_repository_url: https://nvidia.github.io/libnvidia-container
# nvidia_container_toolkit_key_fingerprint: C95B321B61E88C1809C4F759DDCAE044F796ECB0
