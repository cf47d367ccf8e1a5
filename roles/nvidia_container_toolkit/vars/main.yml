---
# `-e name=value` gives text, which the plan has found to be JSON.
__nvidia_container_toolkit_config: >-
  {{ nvidia_container_toolkit_config | default('{}', true) | from_json
     if nvidia_container_toolkit_config is string else nvidia_container_toolkit_config | default({}, true) }}
__nvidia_container_toolkit_docker_settings: >-
  {{ nvidia_container_toolkit_docker_settings | default('{}', true) | from_json
     if nvidia_container_toolkit_docker_settings is string else nvidia_container_toolkit_docker_settings | default({}, true) }}
__nvidia_container_toolkit_variables:
  nvidia_container_toolkit_version: "{{ nvidia_container_toolkit_version }}"
  nvidia_container_toolkit_config: "{{ nvidia_container_toolkit_config }}"
  nvidia_container_toolkit_docker_settings: "{{ nvidia_container_toolkit_docker_settings }}"
  # Those of nvidia.nvidia_docker.
  legacy:
    docker_daemon_json: "{{ docker_daemon_json | default('') }}"
    nvidia_docker_repo_base_url: "{{ nvidia_docker_repo_base_url | default('') }}"
    nvidia_docker_repo_gpg_url: "{{ nvidia_docker_repo_gpg_url | default('') }}"
    nvidia_docker_wrapper_url: "{{ nvidia_docker_wrapper_url | default('') }}"
    nvidia_docker_add_repo: "{{ nvidia_docker_add_repo | default('') }}"
    nvidia_docker_install_wrapper: "{{ nvidia_docker_install_wrapper | default('') }}"
    nvidia_docker_skip_docker_reload: "{{ nvidia_docker_skip_docker_reload | default('') }}"
    nvidia_docker_skip_docker_restart: "{{ nvidia_docker_skip_docker_restart | default('') }}"
