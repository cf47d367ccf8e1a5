---
__nvidia_container_toolkit_plan: "{{ __gpunode_common_plan.plans.toolkit }}"
# `-e name=value` gives text, which the plan has found to be JSON.
__nvidia_container_toolkit_config: >-
  {{ nvidia_container_toolkit_config | default('{}', true) | from_json
     if nvidia_container_toolkit_config is string else nvidia_container_toolkit_config | default({}, true) }}
__nvidia_container_toolkit_docker_settings: >-
  {{ nvidia_container_toolkit_docker_settings | default('{}', true) | from_json
     if nvidia_container_toolkit_docker_settings is string else nvidia_container_toolkit_docker_settings | default({}, true) }}
