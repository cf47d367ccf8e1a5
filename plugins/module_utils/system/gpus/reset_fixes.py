"""The fixes that reset GPUs, as commands that work on this node and leave it as it was."""

from __future__ import annotations

from typing import Iterable, Sequence

from ...node_state import State
from ..stored_config.catalog import MIG, MPS, SETTINGS
from .catalog.daemons import PAUSED_UNITS
from .catalog.fabric import MANAGER, SERVICES

REBOOT = "Drain the node and reboot it."
# A reset takes these from a GPU, and the boot puts them back in their order.
RESTORED_AT_BOOT = (SETTINGS, MIG, MPS)


def _without_monitors(state: State, commands: Sequence[str]) -> str:
    """The commands as one line, around which DCGM and the like are stopped: they keep the GPUs open."""
    if monitors := " ".join(unit for unit in PAUSED_UNITS if state.systemd.active.get(unit) == "active"):
        commands = [f"systemctl stop {monitors}", *commands, f"systemctl start {monitors}"]
    return " && ".join(commands)


def _without_persistence(state: State, addresses: Sequence[str], line: str) -> list[str]:
    """The commands that run the line with persistence off, which counts as a client (NVIDIA/NVSentinel#1690)."""
    persistent = ",".join(gpu.address for gpu in state.smi.gpus if gpu.address in addresses and gpu.persistence)
    return [f"nvidia-smi -i {persistent} -pm 0", line, f"nvidia-smi -i {persistent} -pm 1"] if persistent else [line]


def command(state: State, addresses: Iterable[str], option: str) -> str:
    """The line that runs nvidia-smi with an option that resets these GPUs, once the node's own clients let go."""
    chosen = sorted(set(addresses))
    return _without_monitors(state, _without_persistence(state, chosen, f"nvidia-smi -i {','.join(chosen)} {option}"))


def _fix(state: State, line: str) -> str:
    if any(name in state.parts for name in RESTORED_AT_BOOT):
        return f"{REBOOT} A reset alone would lose the declared settings, MIG instances or MPS."
    return f"Drain the node, then run `{line}`. If the reset is refused, reboot."


def of_gpus(state: State, addresses: Iterable[str]) -> str:
    """The fix that resets these GPUs.

    By nvidia-smi's manual, a GPU behind NVSwitches can be reset alone only while Fabric Manager runs.
    """
    if state.nvswitches and not state.fabric.is_running(MANAGER):
        return REBOOT
    return _fix(state, command(state, addresses, "-r"))


def of_fabric(state: State) -> str:
    """The fix that starts Fabric Manager anew, in the order of its user guide ("Initializing NVSwitch and NVLink")."""
    unit = SERVICES[MANAGER].unit
    reset = _without_persistence(state, [gpu.address for gpu in state.smi.gpus], "nvidia-smi -r")
    return _fix(state, _without_monitors(state, [f"systemctl stop {unit}", *reset, f"systemctl start {unit}"]))
