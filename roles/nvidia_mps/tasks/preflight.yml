---
- name: See that the pipe directory may be used
  gpunode.core.node_mps:
    try_directory: "{{ __nvidia_mps_plan.new_directory }}"
