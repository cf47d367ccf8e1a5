---
# What 1.0.0 was told. Between them, these nodes have every role on and its variables off their defaults.
all:
  children:
    live:
      hosts:
        shared:
          lab_image: debian
          lab_profile: 8xa100
          lab_shapes: [_small-initramfs, mps, rdma, tuned-docker]
          lab_prepare: mkdir /opt/site && echo 'DCGM_FI_DEV_FB_USED, gauge, Memory used.' >/opt/site/counters.csv
          gpunode_consumers: [docker, containerd, site-scheduler]
          gpunode_target_gpus: [A100, H100]
          gpunode_boot_ready_timeout: 77
          gpunode_boot_metrics_file: /var/lib/node_exporter/gpunode.prom
          gpunode_boot_metrics_interval: 900
          gpunode_boot_metrics_cuda: true
          nvidia_driver_source: nvidia
          nvidia_driver_version: "590.48.01"
          nvidia_driver_module_type: proprietary
          nvidia_driver_graphics: true
          nvidia_driver_hold_kernel: true
          nvidia_fabric_enabled: true
          nvidia_modules_options: {NVreg_RestrictProfilingToAdminUsers: 0, NVreg_RegistryDwords: RmFirst=1;RmSecond=2}
          nvidia_modules_uvm_options: {uvm_disable_hmm: 1}
          nvidia_modules_peermem: true
          nvidia_container_toolkit_version: 1.19.1
          nvidia_container_toolkit_config: {accept-nvidia-visible-devices-as-volume-mounts: true}
          nvidia_container_toolkit_engines: [docker, containerd]
          nvidia_container_toolkit_default_runtime: true
          nvidia_container_toolkit_docker_settings: {insecure-registries: [registry.example], log-opts: {max-size: 50m}}
          nvidia_settings_power_limit: 300 W
          nvidia_settings_per_gpu:
            - {gpus: [5], power_limit: 250, locked_clocks: "600,1200", compute_mode: exclusive_process}
          nvidia_mig_layout:
            - {gpus: [7], devices: {3g.20gb: 1, 2g.10gb: 1, 1g.5gb: 2}}
          nvidia_mps_enabled: true
          nvidia_mps_gpus: [0, 1]
          nvidia_mps_active_thread_percentage: 50
          nvidia_mps_pinned_memory_limit: {all: 10Gi, 1: 4Gi}
          nvidia_mps_pipe_directory: /run/site-mps
          slurm_gres_path: /opt/site/gres.conf
          slurm_gres_type: big
          slurm_gres_cores: none
          slurm_gres_mps: 100
          nvidia_dcgm_version: 4.4.1
          nvidia_dcgm_proprietary: false
          nvidia_dcgm_listen: 127.0.0.1:5556
          nvidia_dcgm_exporter: true
          nvidia_dcgm_exporter_listen: 127.0.0.1:9401
          nvidia_dcgm_exporter_counters: /opt/site/counters.csv
        vendor:
          lab_image: vendor
          lab_profile: t4
          lab_shapes: [gke-root, dlami, no-docker]
          lab_prepare: >-
            mv /home/kubernetes/bin/nvidia /opt/driver &&
            sed -i s,/usr/bin,/opt/driver/bin, /etc/systemd/system/nvidia_gpu_settings_service.service &&
            systemctl daemon-reload && systemctl restart nvidia_gpu_settings_service
          gpunode_driver_root: /opt/driver
          nvidia_driver_source: existing
          nvidia_fabric_enabled: false
          nvidia_persistenced_on_conflict: replace
          nvidia_container_toolkit_source: nvidia
          nvidia_container_toolkit_engines: []
          nvidia_container_toolkit_cdi: false
          nvidia_settings_ecc: false
    builders:
      hosts:
        image:
          lab_image: rocky9
          lab_profile: none
          lab_shapes: []
          gpunode_target_gpus: [V100, B200]
          nvidia_modules_options: {NVreg_RestrictProfilingToAdminUsers: 0}
          nvidia_container_toolkit_source: nvidia
          nvidia_dcgm_enabled: true
          slurm_gres_enabled: true
          image_seal_keep: [hostname]
