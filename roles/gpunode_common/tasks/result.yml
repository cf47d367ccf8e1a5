---
# The end of a run that does not verify the node, as that of a role which is used alone.
- name: Set the fact gpunode_result
  gpunode.core.node_result:
  register: __gpunode_common_result

- name: What the role {{ 'would do' if ansible_check_mode else 'did' }}
  ansible.builtin.debug:
    msg: "{{ __gpunode_common_result.listed }}"
  when: __gpunode_common_result.listed | length > 0
