---
- name: Plan the driver
  gpunode.core.node_plan:
    concern: driver
    shared: "{{ __gpunode_common_plan.shared | combine({'for_upgrade': __nvidia_driver_for_upgrade | default(false)}) }}"
    wishes: "{{ __nvidia_driver_variables }}"
  register: __nvidia_driver_plan
