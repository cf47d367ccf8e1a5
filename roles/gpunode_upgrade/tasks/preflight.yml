---
- name: Forget an earlier rollout of this run
  ansible.builtin.set_fact:
    __gpunode_upgrade_budget_check: {}
    __gpunode_upgrade_plan: {}
    __gpunode_upgrade_scheduler_node: {}
    __gpunode_upgrade_prepared: {}
    __gpunode_upgrade_before_drain: {}
    __gpunode_upgrade_scheduler_result: {}
    __gpunode_upgrade_rolled_back: {}
    __gpunode_upgrade_returned: false
    __gpunode_upgrade_done: false
    __gpunode_upgrade_stage: ""
    __gpunode_upgrade_refusal: ""
    __gpunode_upgrade_swap_error: ""
    __gpunode_upgrade_rollback_error: ""
    __gpunode_upgrade_finish_error: ""

- name: Plan the node
  block:
    - name: Gather facts, and plan the driver
      ansible.builtin.import_role: {name: gpunode.core.gpunode_common}
      vars:
        __gpunode_common_roles: [nvidia_driver]  # noqa: var-naming[no-role-prefix]
        __nvidia_driver_for_upgrade: true  # noqa: var-naming[no-role-prefix]

    - name: Plan a node that has a GPU
      when: __gpunode_common_plan.proceed
      block:
        - name: Plan the swap
          ansible.builtin.import_tasks: plan.yml

        - name: Check the rollout's variables
          gpunode.core.fleet_rollout:
            step: config
            variables: "{{ __gpunode_upgrade_rollout_variables }}"
          register: __gpunode_upgrade_rollout

        # A file that Ansible cannot parse ends the whole run, which must not happen in mid-upgrade.
        - name: Parse your task files without running them
          ansible.builtin.include_tasks:
            file: "{{ __gpunode_upgrade_file }}"
            apply: {when: false}
          loop: "{{ __gpunode_upgrade_rollout.task_files }}"
          loop_control:
            loop_var: __gpunode_upgrade_file

        - name: Find the node in the scheduler
          ansible.builtin.include_tasks: find_in_scheduler.yml
          when: __gpunode_upgrade_rollout.uses_scheduler
  rescue:
    - name: Record why the node was refused
      ansible.builtin.set_fact:
        __gpunode_upgrade_refusal: "{{ __gpunode_upgrade_error }}"
