"""DCGM and its exporter in one line."""

from __future__ import annotations

from ...node_state import State
from ...system.gpus.catalog.daemons import DCGM_EXPORTER_UNIT, DCGM_UNIT
from ...system.stored_config.catalog import DCGM
from . import catalog
from .state import Listen


def _status(state: State, unit: str) -> str:
    if not state.systemd.running or unit not in state.dcgm.units:
        return ""
    return "running" if state.systemd.active.get(unit) == "active" else "not running"


def _exporter(state: State) -> list[str]:
    listen = state.stored_config(DCGM).get("exporter")
    if not listen and DCGM_EXPORTER_UNIT not in state.dcgm.units:
        return []
    return [f"exporter on {Listen(**listen)}" if listen else "exporter", _status(state, DCGM_EXPORTER_UNIT)]


def summary_line(state: State) -> str:
    found, packages = state.dcgm, state.platform.packages
    if DCGM not in state.parts and not found.program and not found.units:
        return ""
    package = packages.get(catalog.CORE) or packages.get(catalog.FAMILY)
    version = package.version.rpartition(":")[2].partition("-")[0] if package else ""
    engine = [version or ("installed" if found.program else "no host engine"), _status(state, DCGM_UNIT)]
    parts = (engine, _exporter(state), [] if DCGM in state.parts else ["set up by others"])
    return "; ".join(", ".join(filter(None, each)) for each in parts if each)
