---
# What the docs of 1.0.0 name.
playbooks:
  provision: [gpunode_hosts]
  bake: [gpunode_hosts]
  upgrade: [gpunode_hosts]
  doctor: [gpunode_hosts, gpunode_driver_root, gpunode_doctor_report_dir, gpunode_doctor_cuda, gpunode_doctor_timeout]
# Those of nvidia.nvidia_driver that docs/migration.md says work.
migrated_variables:
  - nvidia_driver_add_repos
  - nvidia_driver_package_state
  - nvidia_driver_package_version
  - nvidia_driver_persistence_mode_on
  - nvidia_driver_rhel_branch
  - nvidia_driver_skip_reboot
  - nvidia_driver_ubuntu_branch
  - nvidia_driver_ubuntu_install_from_cuda_repo
  - nvidia_driver_ubuntu_packages_suffix
  - nvidia_driver_ubuntu_use_open_kernel_modules
  - proxy_env
command_lines:
  - doctor --json --image --root /mnt --no-cuda --prometheus m.prom
  - doctor --cluster --context site --namespace gpu-operator --node gpu-1 --timeout 9
  - doctor --cluster -n gpu-operator
  - bundle --image --root /mnt --no-cuda --output b.tar.gz
  - bundle -o b.tar.gz
  - wait --timeout 0
  - cuda-compat app:1 -e A=1 --env B=2 --driver-version 580.126.09 --gpu L4 --toolkit-version 1.19.1 --json
  - cuda-compat app:1 --engine docker --via any
  - cuda-compat app:1 --engine podman --via cdi
  - cuda-compat --rootfs /mnt --via gpus
  - cuda-compat --pid 1 --via none
  - kubernetes values --engine containerd
  - kubernetes runtime-class
  - slurm-health --node gpu1 --scontrol /opt/scontrol --ignore health.xid --cuda --dry-run
  - boot cdi
  - boot devices
bootstrap:
  arguments: --collection c.tar.gz --sha256 AB --vars /etc/passwd -e a=1 --reboot --timeout 9 --gpu-optional --bake
  statuses: {ready: 0, failed: 2, could_not_run: 3, no_gpu: 4, reboot_due: 5, rebooting: 6}
packer:
  arguments: --region us-east-1 --vars gpu.yml --output out --no-tags
  statuses: {not_baked: 1, bad_usage: 2, not_tagged: 4}
  variables:
    region: string
    base: string
    architecture: string
    source_ami: string
    ami_name: string
    instance_type: string
    volume_size: number
    subnet_id: string
    ssh_cidrs: list(string)
    ssh_username: string
    tags: map(string)
    variables_file: string
    output: string
roles:
  gpunode_boot:
    gpunode_boot_metrics_cuda: {default: false, type: bool}
    gpunode_boot_metrics_file: {default: '', type: str}
    gpunode_boot_metrics_interval: {default: 300, type: int}
    gpunode_boot_ready_timeout: {default: 120, type: int}
  gpunode_common:
    gpunode_consumers:
      default: [docker, containerd, crio, kubelet, k3s, k3s-agent, rke2-server, rke2-agent, slurmd, ecs]
      elements: str
      type: list
    gpunode_driver_root: {default: '', type: str}
    gpunode_force_reload: {default: false, type: bool}
    gpunode_install_python: {default: false, type: bool}
    gpunode_mode: {default: live, type: str}
    gpunode_no_proxy:
      default: []
      elements: str
      type: list
    gpunode_proxy: {default: '', type: str}
    gpunode_reboot: {default: false, type: bool}
    gpunode_target_gpus:
      default: []
      elements: str
      type: list
  gpunode_upgrade:
    gpunode_upgrade_batch_size: {default: 10%, type: raw}
    gpunode_upgrade_canary: {default: 1, type: raw}
    gpunode_upgrade_drain: {default: auto, type: str}
    gpunode_upgrade_drain_environment:
      default: {}
      type: dict
    gpunode_upgrade_drain_host: {default: '', type: str}
    gpunode_upgrade_drain_tasks: {default: '', type: str}
    gpunode_upgrade_drain_timeout: {default: 3600, type: int}
    gpunode_upgrade_failure_budget: {default: 0, type: raw}
    gpunode_upgrade_former_runfile_checksum: {default: '', type: str}
    gpunode_upgrade_former_runfile_url: {default: '', type: str}
    gpunode_upgrade_holders: {default: wait, type: str}
    gpunode_upgrade_holders_timeout: {default: 600, type: int}
    gpunode_upgrade_kube_context: {default: '', type: str}
    gpunode_upgrade_kubectl_drain_options:
      default: []
      type: raw
    gpunode_upgrade_node_name: {default: '', type: str}
    gpunode_upgrade_resume_tasks: {default: '', type: str}
    gpunode_upgrade_stop_units:
      default: []
      elements: str
      type: list
    gpunode_upgrade_verify_tasks: {default: '', type: str}
    gpunode_upgrade_without_rollback: {default: false, type: bool}
  image_seal:
    image_seal_keep:
      default: []
      elements: str
      type: list
    image_seal_keep_keys:
      default: []
      type: raw
    image_seal_output: {default: '', type: str}
    image_seal_remove_keys:
      default: []
      type: raw
  nvidia_container_toolkit:
    nvidia_container_toolkit_cdi: {default: true, type: bool}
    nvidia_container_toolkit_config:
      default: {}
      type: dict
    nvidia_container_toolkit_default_runtime: {default: false, type: bool}
    nvidia_container_toolkit_docker_settings:
      default: {}
      type: dict
    nvidia_container_toolkit_engines:
      default: [auto]
      elements: str
      type: list
    nvidia_container_toolkit_key_fingerprint: {default: C95B321B61E88C1809C4F759DDCAE044F796ECB0, type: str}
    nvidia_container_toolkit_manage_repository: {default: true, type: bool}
    nvidia_container_toolkit_minimum_version: {default: 1.19.1, type: str}
    nvidia_container_toolkit_repository_url: {default: 'https://nvidia.github.io/libnvidia-container', type: str}
    nvidia_container_toolkit_restart: {default: when_idle, type: str}
    nvidia_container_toolkit_source: {default: auto, type: str}
    nvidia_container_toolkit_version: {default: '', type: str}
  nvidia_dcgm:
    nvidia_dcgm_enabled: {default: auto, type: raw}
    nvidia_dcgm_exporter: {default: false, type: bool}
    nvidia_dcgm_exporter_counters: {default: '', type: str}
    nvidia_dcgm_exporter_listen: {default: '127.0.0.1:9400', type: str}
    nvidia_dcgm_exporter_version: {default: '', type: str}
    nvidia_dcgm_key_fingerprint: {default: '', type: str}
    nvidia_dcgm_listen: {default: '127.0.0.1:5555', type: str}
    nvidia_dcgm_manage_repository: {default: auto, type: raw}
    nvidia_dcgm_proprietary: {default: true, type: bool}
    nvidia_dcgm_repository_url: {default: '', type: str}
    nvidia_dcgm_source: {default: auto, type: str}
    nvidia_dcgm_version: {default: '', type: str}
  nvidia_driver:
    nvidia_driver_branch: {default: '', type: raw}
    nvidia_driver_graphics: {default: false, type: bool}
    nvidia_driver_hold_kernel: {default: false, type: bool}
    nvidia_driver_key_fingerprint: {default: '', type: str}
    nvidia_driver_manage_repositories: {default: true, type: bool}
    nvidia_driver_module_cache: {default: '', type: str}
    nvidia_driver_module_type: {default: auto, type: str}
    nvidia_driver_packages:
      default: []
      elements: str
      type: list
    nvidia_driver_precompiled: {default: auto, type: raw}
    nvidia_driver_repository_url: {default: 'https://developer.download.nvidia.com/compute/cuda/repos', type: str}
    nvidia_driver_runfile_checksum: {default: '', type: str}
    nvidia_driver_runfile_url: {default: '', type: str}
    nvidia_driver_secure_boot: {default: auto, type: raw}
    nvidia_driver_signing_certificate: {default: '', type: str}
    nvidia_driver_signing_key: {default: '', type: str}
    nvidia_driver_source: {default: auto, type: str}
    nvidia_driver_state: {default: present, type: str}
    nvidia_driver_version: {default: '', type: raw}
  nvidia_fabric:
    nvidia_fabric_enabled: {default: auto, type: raw}
  nvidia_mig:
    nvidia_mig_enabled: {default: auto, type: raw}
    nvidia_mig_layout:
      default: []
      type: raw
    nvidia_mig_parted_config: {default: '', type: str}
    nvidia_mig_parted_file: {default: '', type: str}
  nvidia_modules:
    nvidia_modules_options:
      default: {}
      type: dict
    nvidia_modules_peermem: {default: false, type: bool}
    nvidia_modules_uvm_options:
      default: {}
      type: dict
  nvidia_mps:
    nvidia_mps_active_thread_percentage: {default: 100, type: raw}
    nvidia_mps_enabled: {default: auto, type: raw}
    nvidia_mps_force: {default: false, type: bool}
    nvidia_mps_gpus: {default: all, type: raw}
    nvidia_mps_pinned_memory_limit: {default: none, type: raw}
    nvidia_mps_pipe_directory: {default: /tmp/nvidia-mps, type: str}
  nvidia_persistenced:
    nvidia_persistenced_on_conflict: {default: adopt, type: str}
  nvidia_settings:
    nvidia_settings_application_clocks: {default: '', type: raw}
    nvidia_settings_compute_mode: {default: '', type: raw}
    nvidia_settings_ecc: {default: '', type: raw}
    nvidia_settings_enabled: {default: auto, type: raw}
    nvidia_settings_gpus: {default: all, type: raw}
    nvidia_settings_locked_clocks: {default: '', type: raw}
    nvidia_settings_locked_memory_clocks: {default: '', type: raw}
    nvidia_settings_per_gpu:
      default: []
      elements: dict
      type: list
    nvidia_settings_power_limit: {default: '', type: raw}
  slurm_gres:
    slurm_gres_cores: {default: auto, type: raw}
    slurm_gres_enabled: {default: auto, type: raw}
    slurm_gres_mps: {default: 0, type: raw}
    slurm_gres_on_conflict: {default: fail, type: str}
    slurm_gres_path: {default: '', type: str}
    slurm_gres_restart: {default: false, type: bool}
    slurm_gres_type: {default: auto, type: raw}
modules:
  container_engine:
    options:
      cdi: {default: false, type: bool}
      default_runtime: {default: false, type: bool}
      engine:
        choices: [docker, containerd, crio, podman, k3s, rke2]
        required: true
        type: str
      restart:
        choices: [when_idle, always, never]
        default: when_idle
        type: str
      settings:
        default: {}
        type: dict
      state:
        choices: [present, absent]
        default: present
        type: str
      toolkit_changed: {default: false, type: bool}
    returns: {backup_file: str, paths: list, restart_due: bool, restarted: bool}
  cuda_compat_info:
    options:
      driver_version: {type: str}
      engine:
        choices: [docker, podman]
        type: str
      env:
        default: {}
        type: dict
      gpu: {type: str}
      image: {type: str}
      pid: {type: int}
      rootfs: {type: path}
      toolkit_version: {type: str}
      via:
        choices: [any, gpus, cdi, none]
        default: any
        type: str
    returns: {findings: list, schema: int, status: str, summary: list}
  doctor_info:
    options:
      cuda: {default: true, type: bool}
      driver_root: {default: '', type: str}
      facts: {default: true, type: bool}
      image: {default: false, type: bool}
    returns: {ansible_facts: dict, blocking: list, findings: list, node: dict, reboot_reasons: list, schema: int,
              status: str, summary: list}
  gpu_facts:
    options:
      driver_root: {type: str}
      smi_timeout: {default: 30, type: int}
    returns: {ansible_facts: dict}
  nvidia_mig:
    options:
      driver_root: {type: str}
      layout: {elements: dict, type: list}
      parted_config: {type: str}
      parted_file: {type: path}
    returns: {devices: dict, reboot_reasons: list, steps: list}
  nvidia_mps:
    options:
      active_thread_percentage: {type: raw}
      driver_root: {type: str}
      pinned_memory_limit: {type: raw}
    returns: {active_thread_percentage: float, commands: list, pinned_memory_mib: dict}
  nvidia_settings:
    options:
      application_clocks: {type: raw}
      compute_mode: {type: raw}
      driver_root: {type: str}
      ecc: {type: raw}
      exclusive: {default: false, type: bool}
      gpus: {default: all, type: raw}
      locked_clocks: {type: raw}
      locked_memory_clocks: {type: raw}
      per_gpu:
        default: []
        elements: dict
        type: list
      power_limit: {type: raw}
    returns: {changes: list, reboot_reasons: list, unsupported: list}
  slurm_gres:
    options:
      cores: {default: auto, type: raw}
      detect: {default: true, type: bool}
      driver_root: {type: str}
      mps: {default: 0, type: raw}
      on_conflict:
        choices: [fail, replace]
        default: fail
        type: str
      path: {default: '', type: str}
      restart: {default: false, type: bool}
      state:
        choices: [present, absent]
        default: present
        type: str
      type: {default: auto, type: raw}
    returns: {ansible_facts: complex, backup_file: str, path: str, restart_due: bool, restarted: bool}
findings: [
  boot.broken_unit, boot.failed_unit, boot.initramfs, boot.not_ready, boot.ordering_cycle, cdi.devices, cdi.order,
  cdi.spec, cdi.static_spec, cdi.too_new, compat.container_library, compat.host_library, dcgm.no_metrics,
  dcgm.not_running, dcgm.wrong_variant, devices.char_links, devices.gres_conf, devices.missing,
  devices.peermem_not_loaded, devices.permissions, devices.stale, devices.uvm_not_loaded, driver.bad_module,
  driver.blocked, driver.client_mismatch, driver.dkms_build, driver.dkms_tree, driver.incomplete,
  driver.installer_failed, driver.library_cache, driver.library_links, driver.load_refused, driver.loader_failed,
  driver.mixed_packages, driver.mixed_versions, driver.module_options, driver.no_boot_module, driver.no_compiler,
  driver.no_firmware, driver.no_headers, driver.no_second_module, driver.not_indexed, driver.not_installed,
  driver.not_loaded, driver.not_rebuilt, driver.nouveau, driver.other_driver, driver.permissions, driver.repositories,
  driver.runfile_over_packages, driver.secure_boot, driver.set_aside, driver.stray_libraries,
  driver.unfinished_packages, driver.unheld, driver.unsupported_gpu, driver.upgrade_unfinished, driver.version_mismatch,
  fabric.degraded, fabric.imex_not_running, fabric.no_ib_umad, fabric.not_enabled, fabric.not_installed,
  fabric.not_needed, fabric.not_registered, fabric.not_running, fabric.version_mismatch, health.bar_unassigned,
  health.cuda_failed, health.ecc_errors, health.ecc_pending, health.firmware_not_loaded, health.gpu_missing,
  health.incomplete, health.inforom_corrupt, health.init_failed, health.memory_failed, health.narrow_link,
  health.off_the_bus, health.remap_pending, health.reset_required, health.settings_drift, health.slowdown,
  health.smi_failed, health.sxid, health.too_few_gpus, health.xid, image.builder_hardware, image.drift, image.identity,
  image.needs_gpu, image.needs_network, image.no_kernel, image.unsigned_module, mig.layout_differs, mig.mode_pending,
  mig.no_instances, mig.two_managers, mps.limits_differ, mps.mode_left, mps.not_installed, mps.not_running,
  mps.server_fault, mps.two_daemons, mps.unreachable, operator.daemonset_missing, operator.driver_failing,
  operator.exporter_failing, operator.feature_discovery_failing, operator.gpus_not_detected, operator.gpus_not_offered,
  operator.gpus_unhealthy, operator.metrics_missing, operator.metrics_not_scraped, operator.mig_failed,
  operator.no_gpu_nodes, operator.node_not_labelled, operator.node_not_ready, operator.node_tainted,
  operator.not_running, operator.operands_paused, operator.plugin_failing, operator.pods_waiting,
  operator.policy_failing, operator.toolkit_failing, operator.upgrade_failed, operator.validation_failing,
  operator.workload_blocked, operator.workload_pending, persistenced.mode_off, persistenced.no_user,
  persistenced.not_running, persistenced.owner_gone, persistenced.socket_missing, persistenced.two_daemons,
  persistenced.two_owners, toolkit.broken_config, toolkit.cgroup_driver, toolkit.config_paths, toolkit.device_access,
  toolkit.docker_config, toolkit.docker_hook, toolkit.docker_restart_due, toolkit.engine_config,
  toolkit.engine_restart_due, toolkit.forward_compatibility, toolkit.no_cgroups, toolkit.no_runc, toolkit.permissions,
  toolkit.reload_risk, toolkit.version,
]
cuda_compat_findings: [
  compat.driver_mismatch, compat.entrypoint, compat.runtime_too_new, compat.unmet_requirement, compat.unsupported_gpu,
  compat.unusable_library, compat.wrong_platform,
]
