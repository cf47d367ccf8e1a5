---
- name: Plan the boot order
  gpunode.core.node_plan:
    concern: boot
    shared: "{{ __gpunode_common_plan.shared }}"
  register: __gpunode_boot_plan
