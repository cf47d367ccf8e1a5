---
__nvidia_mps_variables:
  nvidia_mps_force: "{{ nvidia_mps_force }}"
# What the roles before it have planned.
__nvidia_mps_neighbours:
  settings_change: "{{ __nvidia_settings_plan.files | default([]) | length > 0 }}"
  settings_rules: "{{ __nvidia_settings_plan.rules | default([]) }}"
  mig_layout: "{{ __nvidia_mig_plan.layout | default([]) }}"
