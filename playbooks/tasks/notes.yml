---
- name: Say what is worth knowing
  ansible.builtin.debug:
    msg: "{{ __nvidia_persistenced_plan.notes + __nvidia_fabric_plan.notes }}"
  when: (__nvidia_persistenced_plan.notes + __nvidia_fabric_plan.notes) | length > 0
