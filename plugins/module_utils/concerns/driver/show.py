"""The driver for `gpunode show`."""

from __future__ import annotations

from typing import Any

from ...base.errors import NodeError
from ...base.shown import Adoption, Description
from ...node_state import State
from ...system.packages.catalog.platforms import EXISTING
from ...system.packages.supported import system_of
from . import existing, request
from .config import DriverConfig

KEEP = DriverConfig(
    absent=False,
    source=EXISTING,
    branch="",
    version="",
    newest=False,
    module_type="auto",
    graphics=False,
    precompiled=None,
    hold_kernel=False,
    secure_boot=None,
    signing_key="",
    signing_certificate="",
    packages=(),
    manage_repositories=True,
    repository_url="",
    key_fingerprint="",
    runfile_url="",
    runfile_sha256="",
)


def describe(state: State) -> Description:
    # Not by the kernel that will boot, which only root may be able to tell.
    driver, module = state.driver, state.module_for_gpus(state.kernels.running)
    version = driver.library_version or (module.version if module else "")
    facts = {
        "version": version or None,
        "module_type": module.type or None if module else None,
        "loaded_version": driver.loaded_version or None,
        "loaded_module_type": driver.loaded_type or None,
        "root": driver.root,
    }
    place = "" if driver.root == "/" else f"under {driver.root}"
    installed = ", ".join(filter(None, (version, facts["module_type"], place)))
    if not driver.loaded_version:
        return Description([f"{installed}, not loaded" if state.has_driver else "not installed"], facts)
    same = driver.loaded_version == version and facts["module_type"] in (None, driver.loaded_type)
    loaded = f"{driver.loaded_version}, {driver.loaded_type}"
    return Description([f"{installed}, loaded" if same else f"{installed or 'not installed'}; loaded: {loaded}"], facts)


def _refusal(state: State, is_ours: bool) -> list[str]:
    try:
        system_of(state)
        if not is_ours:
            device_ids = tuple(dict.fromkeys(gpu.device_id for gpu in state.own_gpus))
            existing.require_usable(state, KEEP, device_ids, state.kernels.signatures_enforced)
    except NodeError as error:
        return [f"provision will refuse this node: {error}"]
    return []


def adopt(state: State) -> Adoption:
    driver, record, is_ours = state.driver, state.platform.record, request.is_ours(state)
    if not is_ours and not driver.library_version and not state.has_module_files:
        return Adoption({}, ["No driver is installed, so provision will install one."] if state.own_gpus else [])
    version, module_type = (record.version, record.module_type) if is_ours else existing.installed(state)
    variables: dict[str, Any] = {
        "gpunode_driver_root": "" if driver.root == "/" else driver.root,
        "nvidia_driver_source": record.source if is_ours else EXISTING,
        "nvidia_driver_version": version,
        # To name one type would take the other from a node that has both.
        "nvidia_driver_module_type": "" if state.kernels.second_versions else module_type,
    }
    comments = _refusal(state, is_ours)
    if is_ours and not record.complete:
        comments.append("The installation of this driver was cut short, and provision will finish it.")
    if driver.loaded_version not in ("", version):
        comments.append(f"Driver {driver.loaded_version} is loaded. These variables name the installed one.")
    return Adoption({name: value for name, value in variables.items() if value}, comments)
