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

- name: Say what a real run would do to the GPUs
  ansible.builtin.debug:
    msg: "{{ __nvidia_mig_change.outlook | default(__nvidia_mig_unknown) }}"
  vars:
    __nvidia_mig_unknown: >-
      The driver does not answer yet, so the MIG instances cannot be seen. Once it does, in that run or at the next
      boot, each GPU that differs from the layout loses its instances, and may be reset.
  when:
    - __nvidia_mig_plan.layout | length > 0 and not __gpunode_common_plan.shared.image
    - ansible_check_mode if __nvidia_mig_change is skipped else __nvidia_mig_change.outlook | length > 0

# Only now, so that after a failure the next boot restores the old layout too.
- name: Store the layout, or forget it once the GPUs are whole again
  gpunode.core.node_files:
    files: "{{ __nvidia_mig_plan.stored }}"
  when:
    - __nvidia_mig_plan.stored | length > 0
    - not __nvidia_mig_plan.absent or __gpunode_common_gpus_usable | bool or __gpunode_common_plan.shared.image
