---
# The first phase of every run. The others are in the files that bear their names: see phases.yml.
- name: Look at the node
  block:
    - name: Look
      ansible.builtin.import_tasks: facts.yml
      when: not __gpunode_common_looked | default(false)
  rescue:
    # When Python was not the cause, the second look fails as the first did.
    - name: See to the node's Python
      ansible.builtin.include_tasks: python.yml

    - name: Look with that Python
      ansible.builtin.import_tasks: facts.yml

# It may be upgrading the kernel, or writing the very repositories that the plans read.
- name: Let cloud-init finish
  ansible.builtin.include_tasks: cloud_init.yml
  when: ansible_facts['gpunode']['platform']['cloud_init_running']

- name: Plan
  gpunode.core.node_plan:
    roles: "{{ __gpunode_common_roles | default([]) }}"
    provided: "{{ __gpunode_common_plan.provided | default({}) if ansible_check_mode else {} }}"
  register: __gpunode_common_plan

- name: Say why the node is skipped
  ansible.builtin.debug:
    msg: "{{ __gpunode_common_plan.skip }}"
  when: not __gpunode_common_plan.proceed
