---
- name: Install the toolkit's packages and set its options
  gpunode.core.node_toolkit:
    install: "{{ __nvidia_container_toolkit_plan.install }}"
    options: "{{ __nvidia_container_toolkit_plan.options }}"
    config: "{{ __nvidia_container_toolkit_config | to_json }}"
    proxy_environment: "{{ __gpunode_common_environment | to_json }}"
  register: __nvidia_container_toolkit_packages
  when: __nvidia_container_toolkit_plan.install | length > 0 or __nvidia_container_toolkit_plan.options | length > 0

# After the packages, so that a wrong repository or key is not kept.
- name: Record the variables for later runs
  gpunode.core.node_files:
    files: "{{ __nvidia_container_toolkit_plan.files }}"
  when: __nvidia_container_toolkit_plan.files | length > 0

- name: Plan again with the toolkit's units in place
  when:
    # Another run may have installed it since the look.
    - __nvidia_container_toolkit_packages is changed or __nvidia_container_toolkit_plan.install | length > 0
    - not ansible_check_mode
  block:
    - name: Look again
      ansible.builtin.import_role:
        name: gpunode.core.gpunode_common
        tasks_from: look

    - name: Plan the CDI units
      gpunode.core.node_plan:
        concern: toolkit
        shared: "{{ __gpunode_common_plan.shared }}"
        wishes: "{{ __nvidia_container_toolkit_variables }}"
      register: __nvidia_container_toolkit_second_plan
