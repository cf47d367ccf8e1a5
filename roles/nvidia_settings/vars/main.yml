---
# What the roles before it have planned.
__nvidia_settings_neighbours:
  mig_layout: "{{ __nvidia_mig_plan.layout | default([]) }}"
