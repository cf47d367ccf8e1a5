---
- name: Provide the driver
  when: __nvidia_driver_plan.work | length > 0
  block:
    - name: Change the driver's packages, which takes minutes when the module is built
      gpunode.core.node_driver:
        variables: "{{ __nvidia_driver_plan.variables }}"
        module_cache: "{{ nvidia_driver_module_cache }}"
        proxy_environment: "{{ __gpunode_common_environment | to_json }}"

    - name: Look again
      ansible.builtin.import_role:
        name: gpunode.core.gpunode_common
        tasks_from: look
