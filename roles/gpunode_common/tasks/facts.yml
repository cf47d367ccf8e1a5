---
- name: Gather GPU facts
  gpunode.core.node_query:
    module: gpu_facts
    arguments:
      driver_root: "{{ (gpunode_driver_root or '') if gpunode_driver_root is defined else omit }}"
