---
__nvidia_mig_plan: "{{ __gpunode_common_plan.plans.mig }}"
