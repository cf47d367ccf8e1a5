---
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
