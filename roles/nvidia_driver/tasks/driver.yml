---
- name: Change the driver's packages, which takes minutes when the module is built
  gpunode.core.node_driver:
    variables: "{{ __nvidia_driver_plan.variables }}"
    module_cache: "{{ nvidia_driver_module_cache }}"
    proxy_environment: "{{ __gpunode_common_environment | to_json }}"
