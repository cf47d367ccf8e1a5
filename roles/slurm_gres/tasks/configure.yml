---
- name: Write gres.conf
  gpunode.core.slurm_gres:
    path: "{{ __slurm_gres_plan.config.path }}"
    type: "{{ __slurm_gres_plan.config.type }}"
    cores: "{{ __slurm_gres_plan.config.cores }}"
    mps: "{{ __slurm_gres_plan.config.mps }}"
    on_conflict: "{{ __slurm_gres_plan.config.on_conflict }}"
    detect: "{{ not __gpunode_common_plan.shared.image }}"
    restart: "{{ __slurm_gres_plan.restart }}"
    interrupt_jobs: "{{ __gpunode_common_plan.shared.interrupt_jobs }}"
    mig_layout: "{{ __gpunode_common_plan.provided.mig.mig_layout | default([]) }}"
    driver_root: "{{ __gpunode_common_plan.shared.driver_root }}"
  register: __slurm_gres_file
  when: __gpunode_common_plan.shared.image or __gpunode_common_gpus_usable | bool

- name: List what a real run may do once the GPUs can be seen
  gpunode.core.node_record:
    actions:
      - {verb: write, subject: Slurm's gres.conf, detail: once the driver answers, certain: false}
      - {verb: "{{ 'restart' if __slurm_gres_plan.restart else 'restart due' }}", subject: slurmd.service, certain: false}
  when: ansible_check_mode and __slurm_gres_file is skipped

- name: Say what is left to do
  ansible.builtin.debug:
    msg: >-
      {% if __slurm_gres_file is skipped %}The GPUs are not usable yet, so gres.conf and the fact slurm_gres have to wait.
      The next boot writes the file.
      {% else %}slurmd has been running since before {{ __slurm_gres_file.path }} changed.
      Drain the node and restart it, or set slurm_gres_restart: true.{% endif %}
  when:
    - not ansible_check_mode and not __gpunode_upgrade_mig_drained | default(false)
    - __slurm_gres_file is skipped or __slurm_gres_file.restart_due
