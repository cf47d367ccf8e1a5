---
# All roles share these, so they carry the collection's prefix.
gpunode_mode: live  # noqa: var-naming[no-role-prefix]
gpunode_reboot: false  # noqa: var-naming[no-role-prefix]
gpunode_force_reload: false  # noqa: var-naming[no-role-prefix]
gpunode_interrupt_jobs: false  # noqa: var-naming[no-role-prefix]
gpunode_proxy: ""  # noqa: var-naming[no-role-prefix]
gpunode_no_proxy: []  # noqa: var-naming[no-role-prefix]
gpunode_own_variables: []  # noqa: var-naming[no-role-prefix]
gpunode_install_python: false  # noqa: var-naming[no-role-prefix]

# Left out, these stay as an earlier run set them, so they are not defined here. A new node gets these values.
# gpunode_target_gpus: []
# gpunode_driver_root: ""
# gpunode_consumers: [docker, containerd, crio, kubelet, k3s, k3s-agent, rke2-server, rke2-agent, slurmd, ecs]
