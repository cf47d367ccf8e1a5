---
__nvidia_dcgm_plan: "{{ __gpunode_common_plan.plans.dcgm }}"
