---
all:
  vars:
    lab_profile: t4
    owner: nvidia-persistenced.service
  hosts:
    adopt-wrapper:
      lab_shapes: [wrapper, needs-stock, no-docker]
      owner: acme-gpu.service
    adopt-oneshot-masked-stock:
      lab_shapes: [oneshot, no-docker]
      lab_history: systemctl mask nvidia-persistenced
      owner: site-tuning.service
    adopt-opaque-no-stock:
      lab_shapes: [opaque, no-stock-unit, no-docker]
      owner: agent.service
    adopt-direct-only-enabled:
      lab_shapes: [dlami, no-docker]
      lab_history: systemctl stop nvidia_gpu_settings_service && systemctl enable --now nvidia-persistenced
      owner: nvidia_gpu_settings_service.service
    adopt-alias:
      lab_shapes: [dlami, no-docker]
      lab_history: ln -s nvidia_gpu_settings_service.service /etc/systemd/system/nvidia-persistenced.service
      owner: nvidia_gpu_settings_service.service
    replace-wrapper-only-enabled:
      lab_shapes: [wrapper, no-docker]
      lab_history: systemctl stop acme-gpu
      nvidia_persistenced_on_conflict: Replace
    replace-oneshot-two-daemons:
      lab_shapes: [oneshot, no-docker]
      lab_history: systemctl enable --now nvidia-persistenced || systemctl start nvidia-persistenced
      nvidia_persistenced_on_conflict: replace
