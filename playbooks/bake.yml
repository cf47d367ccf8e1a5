---
# The seal plans first, so that a refusal comes before the driver's long build.
- name: Check that the builders may be sealed
  hosts: &builders "{{ query('gpunode.core.play_hosts', gpunode_hosts | default('all')) }}"
  become: true
  gather_facts: false
  vars: &image
    # A play's variables outrank the inventory's, and a host that is declared live there must be refused.
    gpunode_mode: "{{ hostvars[inventory_hostname]['gpunode_mode'] | default('image') }}"
  tasks:
    - name: Guard the hosts, also when tags choose only some roles
      tags: "{{ query('gpunode.core.role_tags') }}"
      block:
        - name: Refuse hosts that are not builders
          gpunode.core.node_builder:
            # Not the mode above, which this playbook assumes and nobody has asked for.
            mode: "{{ hostvars[inventory_hostname]['gpunode_mode'] | default('') }}"
        - name: Look at the builder, and plan the seal
          ansible.builtin.import_role: {name: gpunode.core.image_seal, tasks_from: plan}

- name: Provision the images, and end with the gate
  ansible.builtin.import_playbook: provision.yml
  vars:
    <<: *image
    __gpunode_common_seal_follows: "{{ 'all' in ansible_run_tags }}"

- name: Seal the images
  hosts: *builders
  become: true
  gather_facts: false
  vars: *image
  tasks:
    - name: Put a builder that left the provisioning early through the gate
      ansible.builtin.import_role: {name: gpunode.core.gpunode_common, tasks_from: verify}
      when: __gpunode_common_plan.ends_run
    - name: Look once more for work and credentials, which the build may have brought
      ansible.builtin.import_role: {name: gpunode.core.image_seal, tasks_from: preflight}
    - name: Seal
      ansible.builtin.import_role: {name: gpunode.core.image_seal, tasks_from: seal}
    - name: List what the run did to each builder, or in check mode would do
      ansible.builtin.import_role: {name: gpunode.core.gpunode_common, tasks_from: list}
