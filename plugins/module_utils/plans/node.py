"""Whether a node can be provisioned at all, and what the roles share on it."""

from __future__ import annotations

import re
from typing import Any

from ..catalog import boot_steps, layout, platforms
from ..errors import NodeError
from ..state.node import State
from . import census, files, values
from .ordering import BootOrder


def system_of(state: State) -> platforms.System:
    system = platforms.find(state.platform.id, state.platform.version)
    if not system:
        name = state.platform.name or "A system without /etc/os-release"
        raise NodeError(f"{name} is not supported. Use one of: {platforms.supported_names()}.")
    return system


def _require_systemd(state: State, image: bool) -> None:
    if not state.systemd.installed:
        raise NodeError(
            "systemd is not installed, and the GPUs are brought up by systemd units. "
            "Provision a machine that boots with systemd; for containers, provision their host."
        )
    if not image and not state.systemd.running:
        raise NodeError(
            "systemd is not running here, so nothing can be started. "
            "In a chroot or an image build, set gpunode_mode: image."
        )


def skip_reason(state: State) -> str:
    if state.own_gpus:
        return ""
    if state.gpus:
        return "Skipped: every NVIDIA GPU here is set aside for virtual machines (vfio)."
    return "Skipped: no NVIDIA GPU on the PCI bus. To prepare an image on such a machine, set gpunode_mode: image."


def proxy_environment(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):  # not quoted: it may hold a password
        raise NodeError("proxy_env must be a mapping, such as {https_proxy: URL}. For one URL, set gpunode_proxy.")
    return value


def plan(state: State, wishes: dict[str, Any]) -> dict[str, Any]:
    image = values.choice("gpunode_mode", wishes["gpunode_mode"], ("live", "image")) == "image"
    root = values.driver_root(wishes["gpunode_driver_root"])
    if not re.fullmatch(r"(\w+://\S+)?", values.text(wishes.get("gpunode_proxy"))):
        # Without the value, since nothing marks the password in a malformed one.
        raise NodeError("gpunode_proxy must be a URL such as http://proxy:3128, with its scheme.")
    proxy_environment(wishes.get("environment", {}))
    shared: dict[str, Any] = {
        "image": image,
        "interrupt_jobs": bool(values.switch("gpunode_interrupt_jobs", wishes.get("gpunode_interrupt_jobs"))),
        "driver_root": root,
        "target_gpus": values.target_gpus(wishes["gpunode_target_gpus"]),
        "consumers": values.consumers(wishes["gpunode_consumers"]),
    }
    if not image:
        census.require_none_lost(state)
    skip = "" if image else skip_reason(state)
    if not skip:
        system_of(state)
        _require_systemd(state, image)
        if root not in ("", "/") and not image and not state.driver.library_version:
            raise NodeError(
                f"gpunode_driver_root is {root}, but neither libnvidia-ml.so.1 nor libcuda.so.1 is under it. "
                'Correct it, or set it to "" to have it found.'
            )
    return {
        "skip": skip,
        "proceed": not skip,
        "shared": shared,
        "files": [
            {"path": layout.COMMAND, "command": True},
            files.rendered(layout.SETTINGS, "node.json.j2", schema=layout.SETTINGS_SCHEMA, driver_root=root),
            files.rendered(
                files.unit_path(layout.DEVICES_SERVICE),
                "gpunode-devices.service.j2",
                awaits=boot_steps.awaits(BootOrder.of(state, shared["consumers"]).loaders),
                condition=boot_steps.condition("detect"),
            ),
            files.enabled(layout.DEVICES_SERVICE),
        ],
    }
