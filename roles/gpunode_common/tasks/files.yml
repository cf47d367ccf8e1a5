---
- name: Write the files
  ansible.builtin.include_tasks: write.yml
  when: (__gpunode_common_plan.files + __gpunode_common_plan.notes + __gpunode_common_plan.roles.prepare) | length > 0
