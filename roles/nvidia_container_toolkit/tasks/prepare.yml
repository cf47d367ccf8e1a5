---
- name: Install the toolkit's packages and set its options
  gpunode.core.node_toolkit:
    install: "{{ __nvidia_container_toolkit_plan.install }}"
    options: "{{ __nvidia_container_toolkit_plan.options }}"
    config: "{{ __nvidia_container_toolkit_config | to_json }}"
    proxy_environment: "{{ __gpunode_common_environment | to_json }}"
  register: __nvidia_container_toolkit_packages
