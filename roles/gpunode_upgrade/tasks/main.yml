---
- name: Check that the play keeps the batches in order  # noqa: run-once[task]
  gpunode.core.fleet_rollout: {step: check_play}
  run_once: true

# Every failure is rescued and recorded, so that all nodes reach the report. plugin_utils/rollout/node.py reads the records.
- name: Plan each node
  ansible.builtin.import_tasks: preflight.yml

- name: Plan the rollout  # noqa: run-once[task]
  gpunode.core.fleet_rollout: {step: schedule}
  register: __gpunode_upgrade_schedule
  run_once: true

- name: Resolve the versions that only the repositories know
  ansible.builtin.include_tasks: resolve_versions.yml
  when: __gpunode_upgrade_schedule.unresolved | length > 0 and not ansible_check_mode

- name: Plan  # noqa: run-once[task]
  ansible.builtin.debug:
    msg: "{{ __gpunode_upgrade_schedule.summary }}"
  run_once: true

# Ansible runs one include after the other, each on the hosts that gave it the same item.
- name: Roll out
  when: __gpunode_upgrade_schedule.stop | length == 0 and not ansible_check_mode
  throttle: 1  # which keeps the includes in the hosts' order
  vars:
    __gpunode_upgrade_own_batch: "{{ __gpunode_upgrade_schedule.batch_of.get(inventory_hostname, -1) }}"
  block:
    - name: Upgrade the canary
      ansible.builtin.include_tasks: batch.yml
      vars:
        __gpunode_upgrade_batch: 0
      when: __gpunode_upgrade_own_batch | int == 0

    - name: Upgrade the batches
      ansible.builtin.include_tasks: batch.yml
      loop: "{{ [__gpunode_upgrade_own_batch | int] | select('gt', 0) | list }}"
      loop_control:
        loop_var: __gpunode_upgrade_batch

- name: Collect the results  # noqa: run-once[task]
  gpunode.core.fleet_rollout: {step: report}
  register: __gpunode_upgrade_report
  run_once: true

- name: Summary  # noqa: run-once[task]
  ansible.builtin.debug:
    msg: "{{ __gpunode_upgrade_report.summary }}"
  run_once: true
  when: not ansible_check_mode

- name: Fail the nodes that failed
  ansible.builtin.fail:
    msg: "{{ __gpunode_upgrade_report.failures[inventory_hostname] }}"
  when: inventory_hostname in __gpunode_upgrade_report.failures
