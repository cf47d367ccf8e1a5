---
- name: Give the GPUs their settings
  gpunode.core.nvidia_settings:
    per_gpu: "{{ __nvidia_settings_plan.rules }}"
    exclusive: true
    driver_root: "{{ __gpunode_common_plan.shared.driver_root }}"
    interrupt_jobs: "{{ __gpunode_common_plan.shared.interrupt_jobs }}"
  # The next activation reads its reasons for a reboot, which the node does not show in check mode.
  register: __gpunode_common_configured  # noqa: var-naming[no-role-prefix]
  when: __gpunode_common_gpus_usable | bool

- name: Say what a real run would do to the GPUs
  ansible.builtin.debug:
    msg: "{{ __gpunode_common_configured.outlook | default(__nvidia_settings_unknown) }}"
  vars:
    __nvidia_settings_unknown: >-
      The driver does not answer yet, so the settings cannot be compared. Once it does, in that run or at the next
      boot, the declared ones replace those that the GPUs have. Another ECC mode makes a reboot due.
  when:
    - not __gpunode_common_plan.shared.image
    - ansible_check_mode if __gpunode_common_configured is skipped else __gpunode_common_configured.outlook | length > 0
