---
- name: "{{ 'Plan' if ansible_check_mode else 'Done' }}"  # noqa: run-once[task]
  ansible.builtin.debug:
    msg: "{{ query('gpunode.core.run_list') }}"
  run_once: true
