---
- name: Get ready for the swap
  block:
    - name: Prepare
      ansible.builtin.include_tasks: prepare.yml
      when: __gpunode_upgrade_plan.needed and __gpunode_upgrade_prepared | length == 0

    - name: Drain
      ansible.builtin.include_tasks: drain.yml
      when: __gpunode_upgrade_swaps | bool
  rescue:
    - name: Note the refusal
      ansible.builtin.set_fact:
        __gpunode_upgrade_refusal: "{{ __gpunode_upgrade_complaint }}"

- name: Swap and verify
  when: __gpunode_upgrade_refusal | length == 0
  block:
    - name: Note the swap
      ansible.builtin.set_fact:
        __gpunode_upgrade_stage: swap
      when: __gpunode_upgrade_swaps | bool

    - name: Swap the driver
      ansible.builtin.include_tasks: swap.yml
      when: __gpunode_upgrade_swaps | bool

    - name: Verify a node that an earlier run left drained
      ansible.builtin.include_role: {name: gpunode.core.gpunode_common, tasks_from: verify}
      vars:
        __gpunode_common_cuda_kernel: true  # noqa: var-naming[no-role-prefix]
      when: __gpunode_upgrade_rechecks | bool

    - name: Verify with your tasks
      ansible.builtin.include_tasks: "{{ __gpunode_upgrade_rollout.verify_tasks }}"
      when:
        - __gpunode_upgrade_rollout.verify_tasks | length > 0
        - __gpunode_upgrade_swaps | bool or __gpunode_upgrade_rechecks | bool
  rescue:
    - name: Note the failure
      ansible.builtin.set_fact:
        __gpunode_upgrade_failure: "{{ __gpunode_upgrade_complaint }}"

- name: Bring the former driver back
  when: __gpunode_upgrade_failure | length > 0 and __gpunode_upgrade_swaps | bool
  block:
    - name: Roll back
      ansible.builtin.include_tasks: roll_back.yml
  rescue:
    - name: Note that the rollback failed
      ansible.builtin.set_fact:
        __gpunode_upgrade_damage: "{{ __gpunode_upgrade_complaint }}"

- name: End the node's upgrade
  block:
    - name: Give it back, if it is fit
      ansible.builtin.include_tasks: resume.yml
      when: __gpunode_upgrade_stage | length > 0 or __gpunode_upgrade_rechecks | bool

    # Last, so that a run that is killed before the node is back leaves the next run something to do.
    - name: Finish
      ansible.builtin.include_tasks: finish.yml
      when: __gpunode_upgrade_stage == 'swap' and __gpunode_upgrade_failure | length == 0
  rescue:
    - name: Note what failed at the end
      ansible.builtin.set_fact:
        __gpunode_upgrade_aftermath: "{{ __gpunode_upgrade_complaint }}"

- name: Note that the node is done
  ansible.builtin.set_fact:
    __gpunode_upgrade_done: true
