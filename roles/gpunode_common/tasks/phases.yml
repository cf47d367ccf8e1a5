---
# Each phase runs only the roles that have work in it.
- name: Take the roles through the phases
  block:
    - name: Look at the node and plan every role, so that a refusal comes before any change
      ansible.builtin.import_role: {name: gpunode.core.gpunode_common}
      vars:
        __gpunode_common_roles: [all]
        __gpunode_common_looked: "{{ __gpunode_common_steady.looked }}"

    - name: Leave a node that has no GPU
      ansible.builtin.meta: end_host
      when: not __gpunode_common_plan.proceed

    - name: Try on the node what the facts cannot tell, such as a MIG layout
      ansible.builtin.import_tasks: preflight.yml

    - name: Drain a node whose MIG layout changes, if that is asked for
      ansible.builtin.import_tasks: drain.yml

    - name: Install what must come before the driver
      ansible.builtin.import_tasks: before_driver.yml

    - name: Install, change or remove the driver and the fabric's packages
      ansible.builtin.import_tasks: driver.yml

    - name: Write the roles' files, and install the container toolkit, MPS and DCGM
      ansible.builtin.import_tasks: files.yml

    - name: Reload systemd once, load the driver and start its daemons
      ansible.builtin.import_tasks: activate.yml

    - name: Configure the GPUs, the container engines and Slurm, in the order of a boot
      ansible.builtin.import_tasks: configure.yml

    - name: Start the readiness target and what follows it, and return a drained node
      ansible.builtin.import_tasks: finish.yml

    - name: Verify the node with the doctor's checks, unless its driver was to go or a bake's gate follows
      ansible.builtin.import_tasks: verify.yml
      vars:
        __gpunode_common_verifies: >-
          {{ not (__gpunode_common_plan.ends_run or __gpunode_common_seal_follows | default(false) | bool) }}
  always:
    - name: Say why a node stays drained, or return it if nothing was changed
      ansible.builtin.import_tasks: still_drained.yml
