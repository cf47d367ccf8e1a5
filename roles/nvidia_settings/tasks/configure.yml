---
- name: Give the GPUs their settings
  gpunode.core.nvidia_settings:
    per_gpu: "{{ __nvidia_settings_plan.rules }}"
    exclusive: true
    driver_root: "{{ __gpunode_common_plan.shared.driver_root }}"
    interrupt_jobs: "{{ __gpunode_common_plan.shared.interrupt_jobs }}"
  when: __gpunode_common_gpus_usable | bool

- name: List what a real run may do to GPUs that cannot be seen yet
  gpunode.core.node_record:
    actions:
      - {verb: change, subject: the GPUs' settings, detail: once the driver answers; ECC takes a reboot, certain: false}
  when: ansible_check_mode and not __gpunode_common_gpus_usable | bool and not __gpunode_common_plan.shared.image
