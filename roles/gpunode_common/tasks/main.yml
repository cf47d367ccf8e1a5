---
- name: Look at the node
  block:
    - name: Look
      ansible.builtin.import_tasks: look.yml
  rescue:
    # When Python was not the cause, the second look fails as the first did.
    - name: See to the node's Python
      ansible.builtin.include_tasks: python.yml

    - name: Look with that Python
      ansible.builtin.import_tasks: look.yml

# It may be upgrading the kernel, or writing the very repositories that the plans read.
- name: Let cloud-init finish
  ansible.builtin.include_tasks: cloud_init.yml
  when: ansible_facts['gpunode']['platform']['cloud_init_running']

- name: Check the node and the shared variables
  gpunode.core.node_plan:
    concern: node
    wishes:
      gpunode_mode: "{{ gpunode_mode }}"
      gpunode_interrupt_jobs: "{{ gpunode_interrupt_jobs }}"
      gpunode_proxy: "{{ gpunode_proxy }}"
      environment: "{{ __gpunode_common_environment }}"
  register: __gpunode_common_plan

- name: Say why the node is skipped
  ansible.builtin.debug:
    msg: "{{ __gpunode_common_plan.skip }}"
  when: not __gpunode_common_plan.proceed
