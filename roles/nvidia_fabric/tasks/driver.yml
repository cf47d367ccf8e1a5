---
- name: Install the fabric's packages at the version of the driver that is there
  gpunode.core.node_driver:
    variables: "{{ __nvidia_fabric_plan.variables }}"
    fabric_only: true
    proxy_environment: "{{ __gpunode_common_environment | to_json }}"
