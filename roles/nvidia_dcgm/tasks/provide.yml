---
- name: Plan with the driver in place
  ansible.builtin.import_tasks: plan.yml

- name: Change DCGM's packages
  gpunode.core.node_dcgm:
    action: "{{ 'remove' if __nvidia_dcgm_plan.remove else 'install' }}"
    want: "{{ __nvidia_dcgm_plan.install }}"
    driver_root: "{{ __gpunode_common_plan.shared.driver_root }}"
    proxy_environment: "{{ __gpunode_common_environment | to_json }}"
  when: __nvidia_dcgm_plan.remove or __nvidia_dcgm_plan.install | length > 0

- name: Look again, also if another run has installed them meanwhile
  ansible.builtin.import_role: {name: gpunode.core.gpunode_common, tasks_from: look}
  when: __nvidia_dcgm_plan.install | length > 0 and not ansible_check_mode

- name: Plan with DCGM's units in place
  ansible.builtin.import_tasks: plan.yml

- name: Tie DCGM's units into the boot order, or no longer
  gpunode.core.node_files:
    files: "{{ __nvidia_dcgm_plan.files }}"
