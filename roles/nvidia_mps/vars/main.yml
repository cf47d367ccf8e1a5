---
__nvidia_mps_plan: "{{ __gpunode_common_plan.plans.mps }}"
