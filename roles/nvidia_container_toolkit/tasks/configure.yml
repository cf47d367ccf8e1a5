---
- name: Make the CDI spec
  gpunode.core.node_cdi:
    image: "{{ __gpunode_common_plan.shared.image }}"
    driver_root: "{{ __gpunode_common_plan.shared.driver_root }}"
    was_due: "{{ __nvidia_container_toolkit_plan.cdi_due }}"
  when:
    - __nvidia_container_toolkit_plan.cdi
    - >-
      __nvidia_container_toolkit_plan.cdi_due or __nvidia_container_toolkit_packages | default({}) is changed
      or __gpunode_common_activation | default({}) is changed or (ansible_check_mode and __gpunode_common_plan.activate)

- name: Give the engine the nvidia runtime
  gpunode.core.container_engine:
    engine: "{{ item }}"
    default_runtime: "{{ __nvidia_container_toolkit_plan.default_runtime }}"
    cdi: "{{ __nvidia_container_toolkit_plan.cdi }}"
    # Not from the plan, which -v prints.
    settings: >-
      {{ (docker_daemon_json | default({}, true) | combine(__nvidia_container_toolkit_docker_settings, recursive=true))
         if item == 'docker' else {} }}
    # A real run has flagged that restart by now.
    toolkit_changed: "{{ ansible_check_mode and __nvidia_container_toolkit_plan.brings_hook }}"
    restart: "{{ __nvidia_container_toolkit_plan.restart }}"
  loop: "{{ __nvidia_container_toolkit_plan.engines | difference(['podman']) | sort }}"
