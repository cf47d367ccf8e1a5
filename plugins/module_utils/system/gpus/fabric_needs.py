"""The fabric's programs that a node or an image needs: Fabric Manager, NVLSM and IMEX."""

from __future__ import annotations

from typing import Any

from ...base import values
from ...node_state import State
from .catalog.fabric import COMPONENTS, IMEX, MANAGER, NVLSM, components_for


def enabled(variables: dict[str, Any]) -> bool | None:
    """nvidia_fabric_enabled, which is None for auto."""
    return values.switch("nvidia_fabric_enabled", variables.get("nvidia_fabric_enabled"))


def for_hardware(state: State) -> list[str]:
    """What this machine needs. Switches decide, not GPUs: a VM may have an SXM GPU whose fabric is run by its host."""
    found = {
        MANAGER: any(not each.set_aside for each in (*state.nvswitches, *state.fabric.bridges)),
        NVLSM: any(not each.set_aside for each in state.fabric.bridges),
        IMEX: any(IMEX in components_for(gpu.device_id) for gpu in state.own_gpus),
    }
    return [name for name in COMPONENTS if found[name]]


def components(state: State, variables: dict[str, Any]) -> list[str]:
    wanted = enabled(variables)
    if wanted is False:
        return []
    needed = {name for device_id in variables["target_gpus"] for name in components_for(device_id)}
    if not variables["image"]:
        needed.update(for_hardware(state))
    if wanted:
        needed.add(MANAGER)
    return [name for name in COMPONENTS if name in needed]


def if_offered(variables: dict[str, Any]) -> list[str]:
    """What an image for no named GPU gets where its source has it. The unit is skipped on other hardware."""
    return [MANAGER] if variables["image"] and not variables["target_gpus"] and enabled(variables) is None else []
