---
- name: Plan the driver
  ansible.builtin.import_role: {name: gpunode.core.nvidia_driver, tasks_from: plan}

- name: Load nvidia_container_toolkit
  ansible.builtin.import_role: {name: gpunode.core.nvidia_container_toolkit, tasks_from: variables}
- name: Load nvidia_mig
  ansible.builtin.import_role: {name: gpunode.core.nvidia_mig, tasks_from: variables}
- name: Load nvidia_mps
  ansible.builtin.import_role: {name: gpunode.core.nvidia_mps, tasks_from: variables}
- name: Load slurm_gres
  ansible.builtin.import_role: {name: gpunode.core.slurm_gres, tasks_from: variables}
- name: Load nvidia_dcgm
  ansible.builtin.import_role: {name: gpunode.core.nvidia_dcgm, tasks_from: variables}

# Ansible quotes the lines above a task that fails.
# The message names the variable that is at fault.
- name: Plan the other roles, and see what is due
  gpunode.core.node_survey:
    node: "{{ __gpunode_common_plan }}"
    driver: "{{ __nvidia_driver_plan }}"
    wishes:
      toolkit: "{{ __nvidia_container_toolkit_variables }}"
      mig: "{{ __nvidia_mig_variables }}"
      mps: "{{ __nvidia_mps_variables }}"
      gres: "{{ __slurm_gres_variables }}"
      dcgm: "{{ __nvidia_dcgm_variables }}"
  register: __gpunode_survey

- name: Hand the plans to their roles
  ansible.builtin.set_fact:
    __nvidia_driver_fabric_plan: "{{ __gpunode_survey.plans.fabric_packages }}"
    __nvidia_modules_plan: "{{ __gpunode_survey.plans.modules }}"
    __nvidia_persistenced_plan: "{{ __gpunode_survey.plans.persistenced }}"
    __nvidia_fabric_plan: "{{ __gpunode_survey.plans.fabric }}"
    __gpunode_boot_plan: "{{ __gpunode_survey.plans.boot }}"
    __nvidia_container_toolkit_plan: "{{ __gpunode_survey.plans.toolkit }}"
    # The optional parts make their own when they are due. An earlier play may have left one.
    __nvidia_mig_plan: {}
    __nvidia_settings_plan: {}
    __nvidia_mps_plan: {}
    __slurm_gres_plan: {}
