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

- name: Say why there is no file yet
  ansible.builtin.debug:
    msg: >-
      {% if ansible_check_mode %}The driver does not answer yet. Once it does, in a real run or at the next boot,
      gres.conf is written anew.{{ ' A real run then restarts slurmd.' if __slurm_gres_plan.restart else '' }}
      {% else %}The GPUs are not usable yet, so gres.conf and the fact slurm_gres have to wait.
      The next boot writes the file.{% endif %}
  when: __slurm_gres_file is skipped

- name: Say that slurmd has read another file
  ansible.builtin.debug:
    msg: >-
      {% if __slurm_gres_file.restarted %}A real run would restart slurmd.
      {% else %}slurmd {{ 'would have' if ansible_check_mode else 'has' }} been running since before
      {{ __slurm_gres_file.path }} changed. Drain the node and restart it, or set slurm_gres_restart: true.{% endif %}
  when:
    - __slurm_gres_file is not skipped
    - __slurm_gres_file.restart_due or (ansible_check_mode and __slurm_gres_file.restarted)
