---
- name: Run the MPS daemon with its limits
  gpunode.core.node_mps:
    config: "{{ __nvidia_mps_plan.config }}"
    planned: "{{ __nvidia_mps_plan.neighbours }}"
    was_down: "{{ __nvidia_mps_plan.was_down or __nvidia_mps_plan.stop }}"
    force: "{{ __nvidia_mps_plan.force }}"
    driver_root: "{{ __gpunode_common_plan.shared.driver_root }}"
  when: __gpunode_common_gpus_usable | bool

- name: List what a real run may do to GPUs that cannot be seen yet
  gpunode.core.node_record:
    actions:
      - {verb: change, subject: MPS and its GPUs' compute mode, detail: once the driver answers, certain: false}
      - {verb: start, subject: gpunode-mps.service, certain: false}
  when: ansible_check_mode and not __gpunode_common_gpus_usable | bool and not __gpunode_common_plan.shared.image
