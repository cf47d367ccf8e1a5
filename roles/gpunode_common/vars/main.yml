---
__gpunode_common_proxy:
  http_proxy: "{{ gpunode_proxy | trim }}"
  https_proxy: "{{ gpunode_proxy | trim }}"
  no_proxy: "{{ [gpunode_no_proxy] | flatten | join(',') }}"
# proxy_env is the name that NVIDIA's roles use.
__gpunode_common_environment: "{{ __gpunode_common_proxy if gpunode_proxy else proxy_env | default({}, true) }}"
# False in an image, and while the driver waits for a reboot.
__gpunode_common_gpus_usable: "{{ __gpunode_common_rebooted.gpus_usable | default(__gpunode_common_activation.gpus_usable) }}"
