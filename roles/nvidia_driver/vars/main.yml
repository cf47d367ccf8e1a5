---
__nvidia_driver_variables:
  nvidia_driver_state: "{{ nvidia_driver_state }}"
  nvidia_driver_source: "{{ nvidia_driver_source }}"
  nvidia_driver_branch: "{{ nvidia_driver_branch }}"
  nvidia_driver_version: "{{ nvidia_driver_version }}"
  nvidia_driver_module_type: "{{ nvidia_driver_module_type }}"
  nvidia_driver_runfile_url: "{{ nvidia_driver_runfile_url }}"
  nvidia_driver_runfile_checksum: "{{ nvidia_driver_runfile_checksum }}"
  gpunode_reboot: "{{ gpunode_reboot | bool }}"
  # Those of nvidia.nvidia_driver. The ones that are refused go by name, since their values may need facts.
  legacy_names: "{{ query('ansible.builtin.varnames', '^(old_)?nvidia_driver_', '^epel_') }}"
  legacy:
    package_state: "{{ nvidia_driver_package_state | default('') }}"
    package_version: "{{ nvidia_driver_package_version | default('') }}"
    # Before ansible-core 2.19, the line above turns 570.160 into the text "570.16".
    package_version_is_float: "{{ nvidia_driver_package_version | default('') is float }}"
    persistence_mode_on: "{{ nvidia_driver_persistence_mode_on | default('') }}"
    skip_reboot: "{{ nvidia_driver_skip_reboot | default('') }}"
    module_params: "{{ nvidia_driver_module_params | default('') }}"
    add_repos: "{{ nvidia_driver_add_repos | default('') }}"
    rhel_branch: "{{ nvidia_driver_rhel_branch | default('') }}"
    ubuntu_branch: "{{ nvidia_driver_ubuntu_branch | default('') }}"
    ubuntu_install_from_cuda_repo: "{{ nvidia_driver_ubuntu_install_from_cuda_repo | default('') }}"
    ubuntu_packages_suffix: "{{ nvidia_driver_ubuntu_packages_suffix | default('') }}"
    ubuntu_use_open_kernel_modules: "{{ nvidia_driver_ubuntu_use_open_kernel_modules | default('') }}"
