---
- name: Describe the GPUs as a reboot left them
  ansible.builtin.include_tasks: configure.yml
  when: __gpunode_common_rebooted.gpus_usable | default(false) and not ansible_check_mode
