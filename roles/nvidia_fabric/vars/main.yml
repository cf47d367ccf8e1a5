---
__nvidia_fabric_plan: "{{ __gpunode_common_plan.plans.fabric }}"
