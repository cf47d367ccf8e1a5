---
nvidia_driver_state: present
nvidia_driver_source: auto
nvidia_driver_branch: ""
nvidia_driver_version: ""
nvidia_driver_module_type: auto
nvidia_driver_runfile_url: ""
nvidia_driver_runfile_checksum: ""
nvidia_driver_module_cache: ""

# Left out, these stay as an earlier run set them, so they are not defined here. A new node gets these values.
# nvidia_driver_graphics: false
# nvidia_driver_precompiled: auto
# nvidia_driver_hold_kernel: false
# nvidia_driver_packages: []
# nvidia_driver_secure_boot: auto
# nvidia_driver_signing_key: ""
# nvidia_driver_signing_certificate: ""
# nvidia_driver_manage_repositories: true
# nvidia_driver_repository_url: https://developer.download.nvidia.com/compute/cuda/repos
# nvidia_driver_key_fingerprint: ""
