---
- name: Plan the module options
  gpunode.core.node_plan:
    concern: modules
    shared: "{{ __gpunode_common_plan.shared }}"
  register: __nvidia_modules_plan
