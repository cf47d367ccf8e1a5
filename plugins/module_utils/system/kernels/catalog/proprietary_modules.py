"""Where a node that carries both module types keeps the proprietary one. The packages install the open one."""

from __future__ import annotations

from typing import Iterable

from ...gpus.catalog import gpus

DKMS_NAME = "gpunode-proprietary"
SOURCES = "/usr/src"
# depmod does not enter a directory called `build`, and DKMS takes a file called nvidia.ko for one to replace.
DIRECTORY = "/lib/modules/{release}/gpunode/build"
PREFIX = "proprietary-"
# modprobe's rules for these files, written after them. A boot that needs them links them in, ahead of all others.
RULES = f"{DIRECTORY}/modprobe.conf"
RULES_IN_FORCE = "/run/modprobe.d/00-gpunode-proprietary.conf"
UNIT = "gpunode-module-type.service"
# Each comes after DKMS's own.
KERNEL_HOOKS = (
    "/etc/kernel/postinst.d/gpunode-modules",
    "/etc/kernel/header_postinst.d/gpunode-modules",
    "/etc/kernel/postrm.d/gpunode-modules",
    "/etc/kernel/install.d/96-gpunode-modules.install",
)


def types_for(device_ids: Iterable[str]) -> set[str]:
    return {gpus.needs(each).module_type for each in device_ids} - {""}
