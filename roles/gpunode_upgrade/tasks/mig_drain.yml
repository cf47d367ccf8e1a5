---
# A change of MIG layout borrows this role's drain. mig_resume.yml returns the node, and mig_abort.yml follows a failure.
- name: Start afresh
  ansible.builtin.import_tasks: forget.yml

- name: Keep the run's plan, since your task files may run other roles
  ansible.builtin.set_fact:
    __gpunode_upgrade_mig_run: "{{ __gpunode_common_plan }}"
    __gpunode_upgrade_plan:
      needed: "{{ __gpunode_common_plan.plans.mig.drain and __nvidia_mig_trial.actions | length > 0 }}"

- name: Check the variables, and find the node in its scheduler
  ansible.builtin.include_tasks: config.yml
  when: __gpunode_upgrade_plan.needed or __gpunode_upgrade_mig_run.plans.mig.drained_earlier

- name: Decide whether to drain
  gpunode.core.fleet_rollout: {step: mig_drain}
  register: __gpunode_upgrade_mig

- name: Say that there is nothing to drain
  ansible.builtin.debug:
    msg: The node has no scheduler to drain, so the MIG layout changes only if its GPUs are idle.
  when: __gpunode_upgrade_plan.needed and not __gpunode_upgrade_mig.now

- name: Add the drain to the run's list
  gpunode.core.node_record:
    actions:
      - {verb: drain, subject: the node, detail: its jobs are awaited}
  when: __gpunode_upgrade_mig.now

- name: List what a real run does once it has verified the node
  gpunode.core.node_record:
    actions: >-
      {{ [{'verb': 'resume', 'subject': 'the node', 'detail': 'if it is fit for service', 'certain': false}]
         + ([{'verb': 'restart', 'subject': 'slurmd.service', 'detail': 'if slurm.conf fits', 'certain': false}]
            if __gpunode_upgrade_rollout.scheduler == 'slurm' else []) }}
  when: ansible_check_mode and (__gpunode_upgrade_mig.now or __gpunode_upgrade_mig.earlier)

- name: Take charge of the node's drain
  when: not ansible_check_mode
  block:
    # First, so that the run after a killed one knows.
    - name: Flag the node as drained, or no longer as ours to return
      gpunode.core.node_files:
        files: ["{{ __gpunode_upgrade_mig.flag if __gpunode_upgrade_mig.now else __gpunode_upgrade_mig.no_flag }}"]
      changed_when: false  # which keeps it out of the run's list
      when:
        - not __gpunode_upgrade_mig.earlier
        - __gpunode_upgrade_mig.now or __gpunode_upgrade_mig_run.plans.mig.drained_earlier

    - name: Record that this run must return the node
      ansible.builtin.set_fact:
        __gpunode_upgrade_mig_drained: "{{ __gpunode_upgrade_mig.now or __gpunode_upgrade_mig.earlier }}"

    - name: Drain the node
      ansible.builtin.include_tasks: drain.yml
      vars:
        __gpunode_upgrade_purpose: changing the MIG layout
      when: __gpunode_upgrade_mig.now

- name: Say that the node is someone else's to return
  ansible.builtin.debug:
    msg: "The node stays out of service: {{ __gpunode_upgrade_scheduler_node.held_for }}"
  when: __gpunode_upgrade_scheduler_node.held_for | default('') | length > 0

# The drain is no consent to harm a process that the scheduler does not know.
- name: Make the refusals for running jobs, which were put off
  ansible.builtin.include_role: {name: gpunode.core.gpunode_common, tasks_from: plan_anew}
  vars:
    __gpunode_common_former: "{{ __gpunode_upgrade_mig_run }}"  # noqa: var-naming[no-role-prefix]
    __gpunode_common_drained: "{{ __gpunode_upgrade_mig.now }}"  # noqa: var-naming[no-role-prefix]
  when:
    - __gpunode_upgrade_mig_run.awaits_drain | default(false)
    - not (ansible_check_mode and __gpunode_upgrade_mig.now)

- name: Record that the change has begun
  ansible.builtin.set_fact:
    __gpunode_upgrade_stage: swap
