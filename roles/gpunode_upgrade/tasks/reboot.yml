---
- name: Say why the node reboots
  ansible.builtin.debug:
    msg: "Rebooting: {{ __gpunode_upgrade_reboot_reasons | join('; ') }}."

- name: Reboot
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common, tasks_from: reboot}

- name: Verify the node after its reboot
  gpunode.core.node_upgrade:
    step: resume
    variables: "{{ __gpunode_upgrade_driver.variables }}"
    upgrade_variables: "{{ __gpunode_upgrade_node_variables }}"
