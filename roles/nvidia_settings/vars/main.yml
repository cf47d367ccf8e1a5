---
__nvidia_settings_plan: "{{ __gpunode_common_plan.plans.settings }}"
