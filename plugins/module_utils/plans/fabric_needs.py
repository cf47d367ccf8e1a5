"""Which of Fabric Manager, NVLSM and IMEX a node or an image needs."""

from __future__ import annotations

from typing import Any

from ..catalog.fabric import COMPONENTS, IMEX, MANAGER, NVLSM, components_for
from ..state.node import State
from . import values


def enabled(wishes: dict[str, Any]) -> bool | None:
    """None for auto."""
    return values.switch("nvidia_fabric_enabled", wishes.get("nvidia_fabric_enabled"))


def for_hardware(state: State) -> list[str]:
    """Switches decide, not GPUs: a VM may have an SXM GPU whose fabric is run by its host."""
    found = {
        MANAGER: any(not each.set_aside for each in (*state.nvswitches, *state.fabric.bridges)),
        NVLSM: any(not each.set_aside for each in state.fabric.bridges),
        IMEX: any(IMEX in components_for(gpu.device_id) for gpu in state.own_gpus),
    }
    return [name for name in COMPONENTS if found[name]]


def components(state: State, wishes: dict[str, Any]) -> list[str]:
    wanted = enabled(wishes)
    if wanted is False:
        return []
    needed = {name for device_id in wishes["target_gpus"] for name in components_for(device_id)}
    if not wishes["image"]:
        needed.update(for_hardware(state))
    if wanted:
        needed.add(MANAGER)
    return [name for name in COMPONENTS if name in needed]


def if_offered(wishes: dict[str, Any]) -> list[str]:
    """What an image for no named GPU gets where its source has it. The unit is skipped on other hardware."""
    return [MANAGER] if wishes["image"] and not wishes["target_gpus"] and enabled(wishes) is None else []
