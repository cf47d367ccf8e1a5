---
- name: Provide the fabric's packages
  when: __nvidia_driver_fabric_plan.work | default('') | length > 0
  block:
    - name: Install them at the driver's version
      gpunode.core.node_driver:
        variables: "{{ __nvidia_driver_fabric_plan.variables }}"
        fabric_only: true
        proxy_environment: "{{ __gpunode_common_environment | to_json }}"

    - name: Look again
      ansible.builtin.import_role:
        name: gpunode.core.gpunode_common
        tasks_from: look
