---
- name: Let the roles change the GPUs and what uses them
  ansible.builtin.import_tasks: roles.yml
  vars: {__gpunode_common_phase: configure}
