---
- name: End the run, also on a node that has failed
  block:
    - name: Say why a node stays drained, or return it if nothing was changed
      ansible.builtin.import_tasks: still_drained.yml
  always:
    - name: List the changes, unless the seal adds its own
      ansible.builtin.import_tasks: list.yml
      when: not __gpunode_common_seal_follows | default(false) | bool
