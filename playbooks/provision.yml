---
- name: Provision NVIDIA GPU nodes
  hosts: "{{ query('gpunode.core.play_hosts', gpunode_hosts | default('all')) }}"
  become: true
  gather_facts: false
  tasks:
    # `--list-tags` names the roles. roles/gpunode_common/tasks/phases.yml shows what a run does with them.
    - name: Provision
      ansible.builtin.import_role: {name: gpunode.core.gpunode_common, tasks_from: provision}
      tags: "{{ query('gpunode.core.role_tags') }}"
