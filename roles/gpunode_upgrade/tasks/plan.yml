---
- name: Plan the driver
  ansible.builtin.import_role: {name: gpunode.core.nvidia_driver, tasks_from: plan}
  vars:
    __nvidia_driver_for_upgrade: true  # noqa: var-naming[no-role-prefix]

- name: Plan the upgrade
  gpunode.core.node_upgrade:
    step: plan
    variables: "{{ __nvidia_driver_plan.variables }}"
    wishes: "{{ __gpunode_upgrade_wishes }}"
    module_cache: "{{ nvidia_driver_module_cache | default('') }}"  # so that a wrong path is refused before the drain
  register: __gpunode_upgrade_plan
