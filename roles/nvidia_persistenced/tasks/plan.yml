---
- name: Choose the owner of nvidia-persistenced
  gpunode.core.node_plan:
    concern: persistenced
    shared: "{{ __gpunode_common_plan.shared }}"
  register: __nvidia_persistenced_plan
