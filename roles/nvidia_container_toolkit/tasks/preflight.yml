---
- name: See that the engine's files can be merged
  gpunode.core.container_engine:
    engine: "{{ item }}"
    restart: never
  loop: "{{ __nvidia_container_toolkit_plan.untried_engines }}"
  check_mode: true
  diff: false
  changed_when: false
