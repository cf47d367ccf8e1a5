---
- name: Forget an earlier rollout or drain of this run
  ansible.builtin.set_fact:
    __gpunode_upgrade_budget_check: {}
    __gpunode_upgrade_plan: {}
    __gpunode_upgrade_scheduler_node: {}
    __gpunode_upgrade_prepared: {}
    __gpunode_upgrade_before_drain: {}
    __gpunode_upgrade_scheduler_result: {}
    __gpunode_upgrade_rolled_back: {}
    __gpunode_upgrade_rollout: {}
    __gpunode_upgrade_fitness: {}
    __gpunode_upgrade_returned: false
    __gpunode_upgrade_done: false
    __gpunode_upgrade_stage: ""
    __gpunode_upgrade_refusal: ""
    __gpunode_upgrade_swap_error: ""
    __gpunode_upgrade_rollback_error: ""
    __gpunode_upgrade_finish_error: ""
