---
- name: Run the MPS daemon with its limits
  gpunode.core.node_mps:
    config: "{{ __nvidia_mps_plan.config }}"
    planned: "{{ __nvidia_mps_plan.neighbours }}"
    force: "{{ __nvidia_mps_plan.force }}"
    driver_root: "{{ __gpunode_common_plan.shared.driver_root }}"
  register: __nvidia_mps_change
  when: __gpunode_common_gpus_usable | bool

- name: Say what a real run would do to the GPUs
  ansible.builtin.debug:
    msg: "{{ __nvidia_mps_change.steps | default(__nvidia_mps_unknown) }}"
  vars:
    __nvidia_mps_unknown: >-
      The driver does not answer yet. Once it does, in that run or at the next boot, the MPS daemon starts and its
      GPUs go into exclusive compute mode.
  when:
    - ansible_check_mode and not __gpunode_common_plan.shared.image
    - __nvidia_mps_change is skipped or __nvidia_mps_change is changed
