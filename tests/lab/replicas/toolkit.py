"""NVIDIA's container toolkit repositories. The runtime only calls runc, and nvidia-ctk is the simulator's."""

from . import deb, keys, rpm
from .package import Package, Part, exactly, place

VENDOR = "NVIDIA CORPORATION"
VERSIONS = ("1.18.0-1", "1.19.1-1", "1.20.0-1")
# A mirror in mid-sync: the newest version lacks the libraries.
INCOMPLETE = "1.20.1-1"
BASE = "nvidia-container-toolkit-base"
PACKAGES = {  # name: (dependencies at the same version, programs)
    "libnvidia-container1": ((), ()),
    "libnvidia-container-tools": (("libnvidia-container1",), ("nvidia-container-cli",)),
    BASE: ((), ("nvidia-ctk", "nvidia-cdi-hook", "nvidia-container-runtime")),
    "nvidia-container-toolkit": ((BASE, "libnvidia-container-tools"), ("nvidia-container-runtime-hook",)),
}
# The lines that bear on the boot, from deployments/systemd of nvidia-container-toolkit 1.18.0 and 1.20.0.
REFRESH_SERVICE = """[Unit]
ConditionPathExists=/usr/bin/nvidia-smi
StartLimitBurst=5
{order}
[Service]
Type=oneshot
Environment=NVIDIA_CTK_CDI_OUTPUT_FILE_PATH=/var/run/cdi/nvidia.yaml
EnvironmentFile=-/etc/nvidia-container-toolkit/nvidia-cdi-refresh.env
ExecStart=/usr/bin/nvidia-ctk cdi generate
CapabilityBoundingSet=CAP_SYS_MODULE CAP_SYS_ADMIN CAP_MKNOD
Restart=on-failure
[Install]
WantedBy=multi-user.target
"""
REFRESH_PATH = """[Path]
PathChanged=/lib/modules/%v/modules.dep
PathChanged=/usr/bin/nvidia-ctk
[Install]
WantedBy=multi-user.target
"""
# Like NVIDIA's packages, it reloads systemd unasked.
AFTER_INSTALL = """nvidia-ctk config --in-place
systemctl daemon-reload || true
systemctl enable nvidia-cdi-refresh.service || true"""


def program(name, version):
    number = version.partition("-")[0]
    # nvidia-container-toolkit 1.20.0, cmd/nvidia-ctk/main.go. The programs that nothing asks say nothing.
    banner = f"echo 'NVIDIA Container Toolkit CLI version {number}'"
    lines = {
        "nvidia-container-runtime": 'exec runc "$@"',
        "nvidia-ctk": f'[ "$1" = --version ] || exec /opt/lab/bin/nvidia-ctk {number} "$@"\n{banner}',
    }
    return f"#!/bin/sh\n{lines.get(name, 'true')}\n"


def refresh_units(version):
    order = "After=multi-user.target" if version == VERSIONS[0] else ""
    files = {
        "usr/lib/systemd/system/nvidia-cdi-refresh.service": REFRESH_SERVICE.format(order=order),
        "usr/lib/systemd/system/nvidia-cdi-refresh.path": REFRESH_PATH,
        "etc/nvidia-container-toolkit/nvidia-cdi-refresh.env": "# NVIDIA_CTK_DRIVER_ROOT=/\n",
    }
    return Part(files, after_install=AFTER_INSTALL)


def packages():
    for name, (depends, programs) in PACKAGES.items():
        for version in (*VERSIONS, INCOMPLETE) if name.startswith("nvidia") else VERSIONS:
            files = {f"usr/bin/{each}": program(each, version) for each in programs}
            parts = [Part(files), refresh_units(version)] if name == BASE else [Part(files)]
            yield Package(name, version, parts, exactly(version, *depends))


def publish_key(directory):
    place(keys.file("public.asc"), directory / "nvidia/gpgkey")


def publish(directory):
    deb.flat_repository(directory / "nvidia/stable/deb/amd64", packages(), f"{VENDOR} <cudatools@nvidia.com>")
    publish_key(directory)


def rpm_repository():
    return rpm.Repository("nvidia/stable/rpm/x86_64", VENDOR, list(packages()))
