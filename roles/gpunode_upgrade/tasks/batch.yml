---
- name: Upgrade a batch
  throttle: 0  # its nodes go side by side
  block:
    - name: Count the failures so far  # noqa: run-once[task]
      gpunode.core.fleet_rollout:
        step: check_budget
        batch: "{{ __gpunode_upgrade_batch }}"
      register: __gpunode_upgrade_budget_check
      run_once: true

    - name: Upgrade the nodes of batch {{ __gpunode_upgrade_batch }}
      ansible.builtin.include_tasks: node.yml
      when: __gpunode_upgrade_budget_check.stop | length == 0
