---
- name: Keep the driver's plan, since your task files may run other roles
  ansible.builtin.set_fact:
    __gpunode_upgrade_driver: "{{ __gpunode_common_plan.plans.driver }}"

- name: Plan the upgrade
  gpunode.core.node_upgrade:
    step: plan
    variables: "{{ __gpunode_upgrade_driver.variables }}"
    upgrade_variables: "{{ __gpunode_upgrade_node_variables }}"
    module_cache: "{{ nvidia_driver_module_cache | default('') }}"  # so that a wrong path is refused before the drain
  register: __gpunode_upgrade_plan
