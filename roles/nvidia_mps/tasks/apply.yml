---
- name: Plan again with the driver in place
  ansible.builtin.include_tasks: plan.yml
  when: __nvidia_mps_plan.wish | length > 0 and __nvidia_driver_plan.work | default('') | length > 0

- name: Provide Debian's package of MPS
  gpunode.core.node_package:
    package: "{{ __nvidia_mps_plan.package }}"
    proxy_environment: "{{ __gpunode_common_environment | to_json }}"
  when: __nvidia_mps_plan.package | length > 0

# While its unit still says how the compute modes are restored, and before MIG needs a GPU that it gives up.
- name: Stop the MPS daemon
  gpunode.core.node_mps:
    force: "{{ __nvidia_mps_plan.force }}"
    driver_root: "{{ __gpunode_common_plan.shared.driver_root }}"
  when: __nvidia_mps_plan.stop

- name: Write MPS's limits and its unit
  gpunode.core.node_files:
    files: "{{ __nvidia_mps_plan.files }}"
  when: __nvidia_mps_plan.files | length > 0

- name: Say what MPS's users need to know
  ansible.builtin.debug:
    msg: "{{ __nvidia_mps_plan.notes }}"
  when: __nvidia_mps_plan.notes | length > 0
