---
- name: Verify the node
  block:
    - name: Run the doctor's checks on the drained node
      gpunode.core.node_query:
        module: doctor_info
        arguments:
          driver_root: "{{ __gpunode_common_plan.shared.driver_root }}"
          left_out: "{{ __gpunode_common_plan.left_out }}"
          cuda_kernel: true
      register: __gpunode_upgrade_mig_doctor

    - name: Read which GPUs slurmctld expects
      ansible.builtin.import_tasks: scheduler.yml
      vars:
        __gpunode_upgrade_drain_step: status
      when: __gpunode_upgrade_rollout.scheduler == 'slurm'

    - name: Decide whether the node is fit for service
      gpunode.core.fleet_rollout: {step: mig_fitness}
      register: __gpunode_upgrade_fitness

    - name: Restart slurmd, so that it registers the new devices
      ansible.builtin.systemd_service: {name: slurmd.service, state: restarted}
      when: __gpunode_upgrade_fitness.restart_slurmd

    - name: Add that restart to the run's list
      gpunode.core.node_record:
        actions: [{verb: restart, subject: slurmd.service}]
      when: __gpunode_upgrade_fitness.restart_slurmd

    - name: Verify with your tasks
      ansible.builtin.include_tasks: "{{ __gpunode_upgrade_rollout.verify_tasks }}"
      when: __gpunode_upgrade_fitness.fit and __gpunode_upgrade_rollout.verify_tasks | length > 0
  rescue:
    - name: Record why the verification failed
      ansible.builtin.set_fact:
        __gpunode_upgrade_swap_error: "{{ __gpunode_upgrade_error }}"

# Any other node goes on to the run's summary, and then to mig_abort.yml.
- name: Return a node that is fit
  ansible.builtin.include_tasks: mig_release.yml
  when: __gpunode_upgrade_swap_error | length == 0 and __gpunode_upgrade_fitness.fit
