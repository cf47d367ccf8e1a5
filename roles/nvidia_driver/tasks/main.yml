---
- name: Look at the node
  ansible.builtin.import_role:
    name: gpunode.core.gpunode_common

- name: Provide the driver
  when: __gpunode_common_plan.proceed
  block:
    - name: Plan
      ansible.builtin.import_tasks: plan.yml

    - name: Apply
      ansible.builtin.import_tasks: apply.yml

    - name: Record the variables for later runs
      gpunode.core.node_files:
        files: "{{ __nvidia_driver_plan.files }}"
      when: __nvidia_driver_plan.files | length > 0

    - name: Activate
      ansible.builtin.import_role:
        name: gpunode.core.gpunode_common
        tasks_from: activate
