"""The cheap probes of GPUs, kernels, driver and device nodes. A boot step can run them and import little else."""

from __future__ import annotations

import hashlib
import json
import math
from dataclasses import replace
from functools import lru_cache
from typing import Any, Callable, Dict

from ....base import layout, records
from ....base.errors import NodeError
from ....base.finding import Waivers
from ....base.host import Host
from ....base.text import number, shared_type
from ....node_state import State
from ...kernels.state import Kernels
from ..catalog.gpus import UNSIZED_PRODUCTS
from ..state import Census
from . import devices, driver, pci, smi

# A field of the state -> what finds it, given the fields before it.
Probe = Callable[[State], Any]
Probes = Dict[str, Probe]
# The share of the memory that another kernel, or one for crash dumps, may take.
RESERVED_MEMORY = 0.08


def _machine(host: Host) -> str:
    """An id that differs in a clone, and after a change of instance type where the firmware tells the type."""
    machine_id = host.read("/etc/machine-id").strip()
    if not machine_id:
        return ""
    return hashlib.sha256(f"gpunode {machine_id} {host.read(layout.PRODUCT_NAME).strip()}".encode()).hexdigest()[:32]


def _size(host: Host) -> dict[str, Any]:
    """What shows that a machine was resized, where the firmware does not tell the type."""
    if host.read(layout.PRODUCT_NAME).strip() not in UNSIZED_PRODUCTS:
        return {}
    # Of one node, since a GB200's driver adds the GPUs' memory as further ones.
    memory = number(host.read("/sys/devices/system/node/node0/meminfo").partition("MemTotal:")[2])
    return {"cpus": host.read("/sys/devices/system/cpu/present").strip(), "memory_kib": memory or 0}


def _is_resized(saved: dict[str, Any], size: dict[str, Any]) -> bool:
    if not size:
        return False
    former = {**size, **saved}
    same_memory = math.isclose(former["memory_kib"], size["memory_kib"], rel_tol=RESERVED_MEMORY)
    return former["cpus"] != size["cpus"] or not same_memory


def gpu_record(host: Host, state: State) -> bytes:
    saved = {"schema": layout.GPU_RECORD_SCHEMA, "machine": _machine(host), "gpus": [gpu.address for gpu in state.gpus]}
    return f"{json.dumps({**saved, **_size(host)}, indent=2)}\n".encode()


def recorded_gpus(host: Host) -> tuple[str, ...] | None:
    """The recorded addresses: none if the record is another machine's, and None if it is missing or damaged."""
    try:
        with records.opened(host, layout.GPU_RECORD, "") as saved:
            is_ours = saved["machine"] == _machine(host) and not _is_resized(saved, _size(host))
            return tuple(str(each) for each in saved["gpus"]) if is_ours else ()
    except NodeError:  # which must not stop a boot
        return None


def _from_slurm(host: Host) -> Census:
    """The count by gres.conf. A file from the image, or one that other machines read, says nothing of this one."""
    from ...slurm.probe import gres_files  # here, to spare a boot with GPUs

    whole = [each for each in gres_files(host) if each.value[len("/dev/nvidia") :].isdigit()]
    files = dict.fromkeys(each.file for each in whole)
    mounted = host.read("/proc/mounts")
    own = [
        file
        for file in files
        if host.mtime(file) >= host.mtime(layout.MANIFEST) and not shared_type(mounted, host.resolve(file))
    ]
    return Census(sum(each.file in own for each in whole), own[0]) if own else Census()


def _counted(host: Host, state: State) -> Census:
    machine = _machine(host)
    recorded = recorded_gpus(host)
    if recorded is None and not state.gpus and state.has_driver:
        return _from_slurm(host)
    addresses = recorded or ()
    # It only grows, so that no run or boot forgets a GPU that is gone.
    outdated = bool(machine) and len(state.gpus) > len(addresses)
    return Census(len(addresses), layout.GPU_RECORD if addresses else "", addresses, outdated=outdated)


def probe_census(host: Host, state: State) -> Census:
    """How many GPUs this machine has had, by its record or, where it has none yet, by its gres.conf."""
    if not host.live:
        return Census()
    return replace(_counted(host, state), machine_type=host.read(layout.PRODUCT_NAME).strip())


def saved_driver_root(host: Host) -> str:
    with records.opened(host, layout.SETTINGS, "Delete it and provision again.") as saved:
        return str(saved.get("driver_root") or "")


def read_waivers(host: Host) -> Waivers:
    if not host.exists(layout.WAIVERS):
        return Waivers()
    from ...waivers.probe import probe  # here, to spare the boot of a node that has none

    return probe(host)


def installed_kernels(host: Host) -> Kernels:
    from ...kernels.probe import kernels  # here, to spare a sound boot

    return kernels.probe(host)


def probes(host: Host, driver_root: str | None) -> Probes:
    bus = lru_cache(None)(lambda: pci.probe(host))
    return {
        "gpus": lambda _: bus()[0],
        "nvswitches": lambda _: bus()[1],
        "driver": lambda _: driver.probe(host, saved_driver_root(host) if driver_root is None else driver_root),
        "kernels": lambda _: installed_kernels(host),
        "census": lambda state: probe_census(host, state),
        "waivers": lambda _: read_waivers(host),
        "devices": lambda state: devices.probe(host, state.driver, devices.wants_imex_channel(host, state.gpus)),
    }


def filled(state: State, field_probes: Probes) -> State:
    for name, probe in field_probes.items():
        state = replace(state, **{name: probe(state)})
    return state


def gather_facts(host: Host, driver_root: str | None = None) -> State:
    """GPUs, kernels, driver and device nodes. With no root named, it is the one that the roles saved."""
    return filled(State(live=host.live), probes(host, driver_root))


def gather_running(host: Host, driver_root: str | None = None) -> State:
    """As `gather_facts`, for those who only use the GPUs. They need the kernels just to explain an unsound driver."""

    def kernels(state: State) -> Kernels:
        found = state.driver
        is_sound = found.loaded_type and found.loaded_version == found.library_version
        return Kernels() if is_sound and "nvidia_uvm" in found.loaded_modules else installed_kernels(host)

    return filled(State(live=host.live), {**probes(host, driver_root), "kernels": kernels})


def with_smi(host: Host, state: State, timeout: float = smi.DEFAULT_TIMEOUT) -> State:
    """Adds nvidia-smi's report. Probe the device nodes first, since nvidia-smi creates those that are missing."""
    return replace(state, smi=smi.probe(host, state.driver, timeout))
