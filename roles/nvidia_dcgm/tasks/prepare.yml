---
- name: Change DCGM's packages
  gpunode.core.node_dcgm:
    action: "{{ 'remove' if __nvidia_dcgm_plan.remove else 'install' }}"
    packages: "{{ __nvidia_dcgm_plan.install }}"
    driver_root: "{{ __gpunode_common_plan.shared.driver_root }}"
    proxy_environment: "{{ __gpunode_common_environment | to_json }}"
