---
- name: Plan the NVLink fabric
  gpunode.core.node_plan:
    concern: fabric
    shared: "{{ __gpunode_common_plan.shared }}"
  register: __nvidia_fabric_plan
