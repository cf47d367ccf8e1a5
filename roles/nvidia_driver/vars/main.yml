---
__nvidia_driver_plan: "{{ __gpunode_common_plan.plans.driver }}"
