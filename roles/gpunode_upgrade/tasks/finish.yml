---
- name: Mark the upgrade as done
  gpunode.core.node_upgrade:
    step: finish
    variables: "{{ __gpunode_upgrade_driver.variables }}"
    upgrade_variables: "{{ __gpunode_upgrade_node_variables }}"

- name: Record the variables for later runs
  gpunode.core.node_files:
    files: "{{ __gpunode_upgrade_driver.files }}"
  when: __gpunode_upgrade_driver.files | length > 0
