---
- name: Put the changes into effect
  gpunode.core.node_activate: &activation
    image: "{{ __gpunode_common_plan.shared.image }}"
    driver_root: "{{ __gpunode_common_plan.shared.driver_root }}"
    force_reload: "{{ gpunode_force_reload }}"
    interrupt_jobs: "{{ __gpunode_common_plan.shared.interrupt_jobs }}"
    configure_follows: "{{ __gpunode_common_configure_follows }}"
    left_out: "{{ __gpunode_common_plan.left_out }}"
    plans: "{{ __gpunode_common_plan.for_activation }}"
    assume_idle: "{{ __gpunode_common_plan.awaits_drain | default(false) }}"
    configuring: "{{ __gpunode_common_plan.roles.configure }}"
    may_reboot: "{{ __gpunode_common_may_reboot | default(gpunode_reboot) | bool }}"
  register: __gpunode_common_activation

- name: Handle a reboot that is due
  when: __gpunode_common_activation.reboot_reasons | length > 0
  vars:
    __gpunode_common_obstacle: "{{ __gpunode_common_activation.reboot_obstacle }}"
    __gpunode_common_waits: >-
      It waits, since {{ __gpunode_common_obstacle }}.
      Drain the node and run with gpunode_reboot: true, or add gpunode_interrupt_jobs: true.
  block:
    - name: Say why a reboot is due
      ansible.builtin.debug:
        msg: >-
          A reboot is due: {{ __gpunode_common_activation.reboot_reasons | join('; ') }}.
          {{ 'Rebooting.' if __gpunode_common_activation.reboots
             else __gpunode_common_waits if __gpunode_common_obstacle
             else 'With gpunode_reboot: true, the run would do it.' }}
      when: not ansible_check_mode or __gpunode_common_obstacle | length > 0

    - name: Reboot
      ansible.builtin.import_tasks: reboot.yml
      when: __gpunode_common_activation.reboots and not ansible_check_mode

    - name: Finish after the reboot
      gpunode.core.node_activate: *activation
      vars: {__gpunode_common_may_reboot: false}
      register: __gpunode_common_rebooted
      when: __gpunode_common_activation.reboots and not ansible_check_mode
