---
- name: Swap the driver and verify it, which takes minutes when the module is built
  gpunode.core.node_upgrade:
    step: swap
    variables: "{{ __gpunode_upgrade_driver.variables }}"
    upgrade_variables: "{{ __gpunode_upgrade_node_variables }}"
    module_cache: "{{ nvidia_driver_module_cache | default('') }}"
    proxy_environment: "{{ __gpunode_common_environment | to_json }}"
  register: __gpunode_upgrade_swapped

- name: Reboot and continue
  ansible.builtin.include_tasks: reboot.yml
  vars:
    __gpunode_upgrade_reboot_reasons: "{{ __gpunode_upgrade_swapped.reboot_reasons }}"
  when: __gpunode_upgrade_swapped.reboot_reasons | length > 0
