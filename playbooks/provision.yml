---
# Every task costs a fork for each node, also one that is skipped. So what a node may not need is behind an include.
- name: Provision NVIDIA GPU nodes
  hosts: "{{ query('gpunode.core.play_hosts', gpunode_hosts | default('all')) }}"
  become: true
  gather_facts: false
  tasks:
    - name: Look at the node
      ansible.builtin.import_role: {name: gpunode.core.gpunode_common}

    - name: Leave a node that has no GPU
      ansible.builtin.meta: end_host
      when: not __gpunode_common_plan.proceed

    # Every role plans before any changes anything, so that a refusal leaves the node as it was.
    - name: Plan
      ansible.builtin.import_tasks: tasks/plan.yml

    - name: Change the node
      ansible.builtin.include_tasks: tasks/change.yml
      when: not __gpunode_survey.settled

    - name: Give the notes of a node that needs no change
      ansible.builtin.import_tasks: tasks/notes.yml
      when: __gpunode_survey.settled

    - name: Give the engines GPUs
      ansible.builtin.import_role: {name: gpunode.core.nvidia_container_toolkit, tasks_from: engines}

    - name: Finish the optional parts
      ansible.builtin.include_tasks: tasks/finish_parts.yml
      when: __gpunode_survey.due.parts

    - name: Verify
      ansible.builtin.import_role: {name: gpunode.core.gpunode_common, tasks_from: verify}
