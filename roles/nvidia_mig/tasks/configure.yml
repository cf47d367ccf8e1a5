---
- name: Give the GPUs the MIG layout
  gpunode.core.nvidia_mig:
    layout: "{{ __nvidia_mig_plan.layout }}"
    driver_root: "{{ __gpunode_common_plan.shared.driver_root }}"
    assume_idle: "{{ __gpunode_common_plan.awaits_drain | default(false) }}"
  register: __nvidia_mig_change
  when:
    - __nvidia_mig_plan.layout | length > 0
    - __gpunode_common_gpus_usable | bool

- name: List what a real run may do to GPUs that cannot be seen yet
  gpunode.core.node_record:
    actions:
      - {verb: destroy, subject: the MIG instances that differ from the layout, certain: false}
      - {verb: reset, subject: the GPUs whose MIG mode differs, certain: false}
      - {verb: change, subject: the MIG layout, detail: once the driver answers, certain: false}
  when:
    - ansible_check_mode and __nvidia_mig_change is skipped
    - __nvidia_mig_plan.layout | length > 0 and not __gpunode_common_plan.shared.image

# Only now, so that after a failure the next boot restores the old layout too.
- name: Store the layout, or forget it once the GPUs are whole again
  gpunode.core.node_files:
    files: "{{ __nvidia_mig_plan.stored }}"
  when:
    - __nvidia_mig_plan.stored | length > 0
    - not __nvidia_mig_plan.absent or __gpunode_common_gpus_usable | bool or __gpunode_common_plan.shared.image
