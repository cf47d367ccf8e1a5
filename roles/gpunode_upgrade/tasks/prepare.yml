---
- name: Download the new driver, and keep the present one
  gpunode.core.node_upgrade:
    step: prepare
    variables: "{{ __nvidia_driver_plan.variables }}"
    wishes: "{{ __gpunode_upgrade_wishes }}"
    proxy_environment: "{{ __gpunode_common_environment | to_json }}"
  register: __gpunode_upgrade_prepared
