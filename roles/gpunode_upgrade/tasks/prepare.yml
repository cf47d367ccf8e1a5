---
- name: Download the new driver, and keep the present one
  gpunode.core.node_upgrade:
    step: prepare
    variables: "{{ __gpunode_upgrade_driver.variables }}"
    upgrade_variables: "{{ __gpunode_upgrade_node_variables }}"
    proxy_environment: "{{ __gpunode_common_environment | to_json }}"
  register: __gpunode_upgrade_prepared
