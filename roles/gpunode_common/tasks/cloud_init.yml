---
- name: Wait for cloud-init, for 15 minutes at most
  ansible.builtin.wait_for:
    path: /run/cloud-init/result.json
    timeout: 900
  failed_when: false
  check_mode: false

- name: Look again
  ansible.builtin.import_tasks: facts.yml
