"""The variables that stay in force when a later run leaves them out, and the records that hold them."""

from __future__ import annotations

SCHEMA = 1
COMMON, DRIVER, MODULES, BOOT = "gpunode_common", "nvidia_driver", "nvidia_modules", "gpunode_boot"
PERSISTENCED, FABRIC, TOOLKIT = "nvidia_persistenced", "nvidia_fabric", "nvidia_container_toolkit"
SETTINGS, MPS, GRES, DCGM = "nvidia_settings", "nvidia_mps", "slurm_gres", "nvidia_dcgm"


def _names(prefix: str, suffixes: str) -> tuple[str, ...]:
    return tuple(f"{prefix}_{each}" for each in suffixes.split())


# By role. Consent is never kept, nor is a variable that may hold a secret.
RECORDED = {
    COMMON: ("gpunode_consumers", "gpunode_target_gpus"),
    DRIVER: _names(
        DRIVER,
        "graphics precompiled hold_kernel packages secure_boot signing_key signing_certificate "
        "manage_repositories repository_url key_fingerprint",
    ),
    MODULES: _names(MODULES, "options uvm_options peermem"),
    BOOT: _names(BOOT, "ready_timeout metrics_file metrics_interval metrics_cuda"),
    PERSISTENCED: _names(PERSISTENCED, "on_conflict"),
    FABRIC: _names(FABRIC, "enabled"),
    TOOLKIT: _names(
        TOOLKIT,
        "source minimum_version engines default_runtime restart cdi manage_repository repository_url key_fingerprint",
    ),
    SETTINGS: _names(
        SETTINGS, "gpus power_limit application_clocks locked_clocks locked_memory_clocks ecc compute_mode per_gpu"
    ),
    DCGM: _names(DCGM, "proprietary manage_repository repository_url key_fingerprint"),
}
# These need no record, since the file that the boot reads has them.
STORED = {
    COMMON: ("gpunode_driver_root",),
    SETTINGS: _names(SETTINGS, "enabled"),
    MPS: _names(MPS, "enabled gpus active_thread_percentage pinned_memory_limit pipe_directory"),
    GRES: _names(GRES, "enabled path type cores mps on_conflict"),
    DCGM: _names(DCGM, "enabled listen exporter exporter_listen exporter_counters"),
}
# By role: a switch of NVIDIA's roles -> the kept variable that it sets, and its values for true and for false.
OLD_SWITCHES: dict[str, dict[str, tuple[str, object, object]]] = {
    DRIVER: {"add_repos": (f"{DRIVER}_manage_repositories", True, False)},
    TOOLKIT: {
        "nvidia_docker_add_repo": (f"{TOOLKIT}_manage_repository", True, False),
        "nvidia_docker_skip_docker_reload": (f"{TOOLKIT}_restart", "never", "when_idle"),
        "nvidia_docker_skip_docker_restart": (f"{TOOLKIT}_restart", "never", "when_idle"),
    },
}


def variables(role: str) -> tuple[str, ...]:
    return RECORDED.get(role, ()) + STORED.get(role, ())


def record_path(role: str) -> str:
    return f"/etc/gpunode/{role}.variables.json"
