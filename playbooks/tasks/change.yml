---
- name: Try the engines' files
  ansible.builtin.import_role: {name: gpunode.core.nvidia_container_toolkit, tasks_from: rehearse}

- name: Plan the optional parts
  ansible.builtin.include_tasks: plan_parts.yml
  when: __gpunode_survey.due.parts

- name: Provide the driver
  ansible.builtin.include_tasks: driver.yml
  when: __gpunode_survey.due.driver

# The roles only write files. One activation, and so one daemon-reload at most, puts them into effect.
- name: Write the command, the module options and the units
  gpunode.core.node_files:
    files: >-
      {{ __gpunode_common_plan.files + __nvidia_driver_plan.files + __nvidia_modules_plan.files
         + __nvidia_persistenced_plan.files + __nvidia_fabric_plan.files + __gpunode_boot_plan.files }}
  when: __gpunode_survey.due.files

# Before the activation, whose failure they may explain.
- name: Give the notes
  ansible.builtin.import_tasks: notes.yml

- name: Provide the container toolkit and its CDI units
  ansible.builtin.include_role: {name: gpunode.core.nvidia_container_toolkit, tasks_from: apply}
  when: __gpunode_survey.due.toolkit

- name: Activate
  ansible.builtin.include_role: {name: gpunode.core.gpunode_common, tasks_from: activate}
  when: not __gpunode_survey.due.parts

- name: Activate with the optional parts
  ansible.builtin.include_tasks: change_parts.yml
  when: __gpunode_survey.due.parts
