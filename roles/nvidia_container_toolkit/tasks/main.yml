---
- name: Look at the node
  ansible.builtin.import_role:
    name: gpunode.core.gpunode_common

- name: Give the engines GPUs
  when: __gpunode_common_plan.proceed
  block:
    - name: Plan
      ansible.builtin.import_tasks: plan.yml

    - name: Provide the packages
      ansible.builtin.import_tasks: packages.yml

    - name: Install what the units share
      ansible.builtin.import_role:
        name: gpunode.core.gpunode_common
        tasks_from: base
      when: __nvidia_container_toolkit_plan.cdi.wanted

    - name: Provide the units
      ansible.builtin.import_tasks: units.yml

    - name: Activate
      ansible.builtin.import_role:
        name: gpunode.core.gpunode_common
        tasks_from: activate
      when: >-
        __nvidia_container_toolkit_plan.cdi.wanted or __nvidia_container_toolkit_packages is changed
        or __nvidia_container_toolkit_units is changed

    - name: Configure the engines
      ansible.builtin.import_tasks: engines.yml
