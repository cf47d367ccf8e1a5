"""When a driver gets the proprietary modules beside the open ones, and what makes modprobe load them."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Mapping, Sequence

from ...base import layout
from ...base.errors import NodeError
from ...node_state import State
from ...system.gpus.catalog import gpus
from ...system.kernels.catalog.proprietary_modules import DKMS_NAME, types_for
from ...system.packages.catalog import branches, family
from ...system.packages.state import Platform
from ..next_boot.state import ModuleInfo
from . import kernel
from .config import DriverConfig
from .spec import InstallSpec

BOTH = {gpus.OPEN, gpus.PROPRIETARY}
LAST_BRANCH = gpus.needs(gpus.MODELS["V100"][0]).last_branch
HOOK = f"""#!/bin/sh
{layout.MANAGED_MARK}
# Gives each kernel that has the open modules the proprietary ones too. A failure must not stop its installation.
[ ! -x {layout.COMMAND} ] || {layout.COMMAND} boot follow-kernels >&2 || true
"""


def is_wanted(state: State, config: DriverConfig, device_ids: Sequence[str], image: bool) -> bool:
    """Whether the node is to have both types. One that has both keeps both, since its disk may move."""
    in_one_machine = not image and types_for(gpu.device_id for gpu in state.own_gpus) == BOTH
    declared = types_for(device_ids) == BOTH
    if config.module_type != "auto" or (declared and in_one_machine):
        return False
    if declared and config.precompiled:
        raise NodeError(
            "The GPUs in gpunode_target_gpus need both module types, which are built here with DKMS. "
            "Unset nvidia_driver_precompiled."
        )
    return declared or (bool(state.kernels.second_versions) and not config.precompiled)


def for_the_packages(config: DriverConfig, device_ids: Sequence[str]) -> tuple[DriverConfig, tuple[str, ...]]:
    """The request for the open modules alone."""
    others = tuple(each for each in device_ids if gpus.needs(each).module_type != gpus.PROPRIETARY)
    narrowed = len(others) < len(device_ids) and LAST_BRANCH in branches.ALIASES.get(config.branch, ())
    branch = str(LAST_BRANCH) if narrowed else config.branch
    return replace(config, module_type=gpus.OPEN, precompiled=False, branch=branch), others


def added(spec: InstallSpec, device_ids: Sequence[str]) -> InstallSpec:
    """The spec with the proprietary modules too. Later branches have no GPU that needs them."""
    if reason := next(filter(None, (gpus.objection(each, spec.branch, "") for each in device_ids)), ""):
        raise NodeError(
            f"{reason}, but the driver would be of branch {spec.branch}. Set nvidia_driver_branch to one that "
            "runs every GPU, or bake two images, each with its own gpunode_target_gpus."
        )
    return replace(spec, second_type=spec.branch <= LAST_BRANCH)


def is_settled(state: State, spec: InstallSpec, version: str) -> bool:
    kernels = state.kernels
    if not spec.second_type:
        return not kernels.second_versions
    modules = (kernels.second_for(each) for each in kernel.to_prove(state, spec.image, precompiled=False))
    whole = all(each and (each.signing_serial or not spec.signing.required) for each in modules)
    return whole and kernels.second_versions == (version,) and kernels.second_follows


def packages(platform: Platform) -> list[tuple[str, str]]:
    """Name and version of the proprietary twins of the packages that brought the open sources."""
    return [
        (name.replace("-open", "-latest" if name.startswith("kmod-") else ""), package.version)
        for name, package in platform.driver_packages.items()
        if "-open" in name and family.matches(family.SOURCES, name)
    ]


def dkms_conf(shipped: str) -> str:
    """The sources' dkms.conf under a name of its own, and never installed in the open modules' place."""
    renamed = re.sub(r"(?m)^PACKAGE_NAME=.*", f"PACKAGE_NAME={DKMS_NAME}", shipped)
    return f"{renamed}\nunset AUTOINSTALL DEST_MODULE_NAME\n"


def rules(modules: Mapping[str, ModuleInfo]) -> str:
    """modprobe's rules for loading these files.

    $CMDLINE_OPTS brings the `options` lines too. Any other softdep for a module would cancel its `install`.
    """
    lines = [layout.MANAGED_MARK]
    for name, module in modules.items():
        first = " ".join(dict.fromkeys(module.depends if name == "nvidia" else ("nvidia", *module.depends)))
        # Unlike modprobe, insmod fails when another has just loaded the module.
        load = f"/sbin/insmod {module.path} $CMDLINE_OPTS || test -d /sys/module/{name.replace('-', '_')}"
        command = f"/sbin/modprobe -a {first}; {load}" if first else load
        lines += [f"softdep {name} pre:", f"install {name} {command}"]
    return "\n".join(lines) + "\n"
