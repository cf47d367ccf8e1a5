"""Runs the probes that a boot needs. They are apart from `machine`, so that a boot's steps do not import the rest."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache
from typing import Any, Callable, Dict

from ..catalog import layout
from ..host import Host
from ..state.node import State
from . import census, devices, driver, fabric, kernels, pci, peermem, records, smi
from .unit_files import Units

# A field of the state -> what finds it, given the fields before it.
Probe = Callable[[State], Any]
Probes = Dict[str, Probe]


def saved_driver_root(host: Host) -> str:
    with records.opened(host, layout.SETTINGS, "Delete it and provision again.") as saved:
        return str(saved.get("driver_root") or "")


def probes(host: Host, driver_root: str | None) -> Probes:
    bus = lru_cache(None)(lambda: pci.probe(host))
    return {
        "gpus": lambda _: bus()[0],
        "nvswitches": lambda _: bus()[1],
        "driver": lambda _: driver.probe(host, saved_driver_root(host) if driver_root is None else driver_root),
        "kernels": lambda _: kernels.probe(host),
        "census": lambda state: census.probe(host, state),
        "devices": lambda state: devices.probe(host, state.driver, fabric.wants_imex_channel(host, state.gpus)),
    }


def fabric_probes(host: Host, units: Callable[[], Units]) -> Probes:
    return {"fabric": lambda state: fabric.probe(host, state, units()), "peermem": lambda _: peermem.probe(host)}


def filled(state: State, parts: Probes) -> State:
    for name, probe in parts.items():
        state = replace(state, **{name: probe(state)})
    return state


def look(host: Host, driver_root: str | None = None) -> State:
    """GPUs, kernels, driver and device nodes. With no root named, it is the one that the roles saved."""
    return filled(State(live=host.live), probes(host, driver_root))


def with_smi(host: Host, state: State, timeout: float = smi.DEFAULT_TIMEOUT) -> State:
    """Always after the device nodes were looked at: nvidia-smi creates those that are missing."""
    return replace(state, smi=smi.probe(host, state.driver, timeout))


def with_fabric(host: Host, state: State, units: Units) -> State:
    return filled(state, fabric_probes(host, lambda: units))
