"""The steps that follow the loading of the driver, and what check mode foresees of the loading itself."""

from __future__ import annotations

from typing import Any, Iterable, Mapping

from ...base import layout
from ...base.concern import Forecast
from ...node_state import State
from ...system.gpus import devices
from ...system.gpus.catalog.daemons import GRID_UNIT
from ...system.steps.steps import Run, Step, started


def load_peermem(state: State) -> list[Step]:
    module, loaded = state.kernels.module_for(state.kernels.running), state.driver.loaded_modules
    due = state.peermem.wanted and state.peermem.rdma and "nvidia_peermem" not in loaded
    if not (due and module and module.version == state.driver.loaded_version):
        return []
    return [Run(("modprobe", "nvidia-peermem"), optional=True)]


def start_gridd(state: State) -> list[Step]:
    """Starts nvidia-gridd, without which a vGPU is throttled within a day. A failure is for the checks to report."""
    # The installer ran with systemd offline.
    managed = state.driver.grid_unit and state.driver.grid_managed
    return started(state, GRID_UNIT, optional=True) if managed else []


def forecast(state: State, files: Iterable[Mapping[str, Any]], present: str) -> Forecast:
    """What the planned modprobe.d file would lead to, on a node where its text is `present`."""
    config = next((each for each in files if each["path"] == layout.MODPROBE_CONFIG), None)
    if not config:
        return Forecast()
    driver, reasons, steps = state.driver, [], []
    written = {line for line in present.splitlines() if line.startswith("options nvidia")}
    wanted = {f"options {module} {words}" for module, words in config["values"]["options"].items()}
    if written != wanted and "nvidia" in driver.loaded_modules:
        reasons.append("the module options would change while the driver is loaded")
    if devices.held_by_nouveau(state):
        if not driver.nouveau_in_use:
            steps.append("unload nouveau")
        elif not driver.nouveau_blocked:
            reasons.append("nouveau holds a GPU and cannot be unloaded")
    return Forecast(reasons, steps=steps)
