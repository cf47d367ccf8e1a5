---
- name: Let the roles try, with no change, what the facts cannot tell
  ansible.builtin.import_tasks: roles.yml
  vars: {__gpunode_common_phase: preflight}
