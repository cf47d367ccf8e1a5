---
# Every task here costs the controller a fork for every node, also where it is skipped.
- name: Provision
  block:
    - name: See whether the node is as declared, and works
      gpunode.core.node_steady:
      register: __gpunode_common_steady

    - name: Take the roles through the phases
      ansible.builtin.include_tasks: phases.yml
      when: not __gpunode_common_steady.steady

    - name: Summary
      ansible.builtin.debug:
        msg: "{{ (['Check mode: this is the node as it stands.'] if ansible_check_mode else []) + __gpunode_common_steady.summary }}"
      when: __gpunode_common_steady.steady
  always:
    - name: List what the run did to each node, unless the seal adds its own
      ansible.builtin.import_tasks: list.yml
      when: not __gpunode_common_seal_follows | default(false) | bool
