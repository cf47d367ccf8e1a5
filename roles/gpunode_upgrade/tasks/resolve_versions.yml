---
# All at one time, so that a version that is published during the rollout reaches no node untried.
- name: Choose and download the driver
  block:
    - name: Download both drivers
      ansible.builtin.include_tasks: prepare.yml
      when: inventory_hostname in __gpunode_upgrade_schedule.unresolved
  rescue:
    - name: Record why the node was refused
      ansible.builtin.set_fact:
        __gpunode_upgrade_refusal: "{{ __gpunode_upgrade_error }}"

- name: Plan the rollout with those versions  # noqa: run-once[task]
  gpunode.core.fleet_rollout: {step: schedule}
  register: __gpunode_upgrade_schedule
  run_once: true
