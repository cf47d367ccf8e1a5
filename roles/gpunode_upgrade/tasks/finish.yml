---
- name: Mark the upgrade as done
  gpunode.core.node_upgrade:
    step: finish
    variables: "{{ __nvidia_driver_plan.variables }}"
    wishes: "{{ __gpunode_upgrade_wishes }}"

- name: Record the variables for later runs
  gpunode.core.node_files:
    files: "{{ __nvidia_driver_plan.files }}"
  when: __nvidia_driver_plan.files | length > 0
