---
- name: See that the GPUs can take it
  gpunode.core.nvidia_mig:
    layout: "{{ __nvidia_mig_plan.layout }}"
    driver_root: "{{ __gpunode_common_plan.shared.driver_root }}"
    assume_idle: "{{ __gpunode_common_plan.awaits_drain | default(false) }}"
  register: __nvidia_mig_trial
  check_mode: true
  diff: false
  changed_when: false
