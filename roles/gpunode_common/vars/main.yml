---
__gpunode_common_proxy:
  http_proxy: "{{ gpunode_proxy | trim }}"
  https_proxy: "{{ gpunode_proxy | trim }}"
  no_proxy: "{{ [gpunode_no_proxy] | flatten | join(',') }}"
# proxy_env is the name that NVIDIA's roles use.
__gpunode_common_environment: "{{ __gpunode_common_proxy if gpunode_proxy else proxy_env | default({}, true) }}"
# Whether a role with a unit in the boot chain has anything to write or to remove.
__gpunode_common_has_parts: >-
  {{ (__nvidia_settings_plan.files | default([]) + __nvidia_mig_plan.files | default([])
      + __nvidia_mps_plan.files | default([]) + __slurm_gres_plan.files | default([])) | length > 0 }}
# False in an image, and while the driver waits for a reboot.
__gpunode_common_gpus_usable: "{{ __gpunode_common_rebooted.gpus_usable | default(__gpunode_common_activation.gpus_usable) }}"
