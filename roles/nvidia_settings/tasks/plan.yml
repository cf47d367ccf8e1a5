---
- name: Plan the GPUs' settings
  gpunode.core.node_plan:
    concern: settings
    shared: "{{ __gpunode_common_plan.shared }}"
    wishes: "{{ __nvidia_settings_neighbours }}"
  register: __nvidia_settings_plan
