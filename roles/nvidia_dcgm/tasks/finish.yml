---
- name: Run DCGM, and see that the exporter's metrics appear
  gpunode.core.node_dcgm:
    action: start
    driver_root: "{{ __gpunode_common_plan.shared.driver_root }}"
  when: __gpunode_common_gpus_usable | bool
