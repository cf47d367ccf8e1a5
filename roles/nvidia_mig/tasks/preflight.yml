---
- name: See that the GPUs can take it
  gpunode.core.nvidia_mig:
    layout: "{{ __nvidia_mig_plan.layout }}"
    driver_root: "{{ __gpunode_common_plan.shared.driver_root }}"
  check_mode: true
  diff: false
  changed_when: false
