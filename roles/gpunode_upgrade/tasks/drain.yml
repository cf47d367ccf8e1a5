---
- name: Record that the drain has begun
  ansible.builtin.set_fact:
    __gpunode_upgrade_stage: drain

- name: Drain with your tasks
  ansible.builtin.include_tasks: "{{ __gpunode_upgrade_rollout.drain_tasks }}"
  when: __gpunode_upgrade_rollout.scheduler == 'tasks'

# In two steps, so that the whole batch stops taking work at once, however few forks there are.
- name: Drain in the scheduler
  when: __gpunode_upgrade_rollout.uses_scheduler
  block:
    - name: Keep new work away
      ansible.builtin.import_tasks: scheduler.yml
      vars:
        __gpunode_upgrade_drain_step: mark
        __gpunode_upgrade_reason: "{{ __gpunode_upgrade_purpose }}"

    - name: Record its status before the drain
      ansible.builtin.set_fact:
        __gpunode_upgrade_before_drain: "{{ __gpunode_upgrade_scheduler_result }}"

    - name: Wait for its work to end
      ansible.builtin.import_tasks: scheduler.yml
      vars:
        __gpunode_upgrade_drain_step: empty
