"""How many GPUs this machine has had, by its record or, where it has none yet, by its gres.conf."""

from __future__ import annotations

import hashlib
import json
from dataclasses import replace

from ..catalog import census
from ..catalog.manifest import MANIFEST
from ..errors import NodeError
from ..host import Host
from ..state.census import Census
from ..state.node import State
from . import records


def _machine(host: Host) -> str:
    """A mark that differs in a clone, and after a change of instance type where the firmware tells the type."""
    machine_id = host.read("/etc/machine-id").strip()
    if not machine_id:
        return ""
    return hashlib.sha256(f"gpunode {machine_id} {host.read(census.PRODUCT_NAME).strip()}".encode()).hexdigest()[:32]


def record(host: Host, state: State) -> bytes:
    saved = {"schema": census.SCHEMA, "machine": _machine(host), "gpus": [gpu.address for gpu in state.gpus]}
    return f"{json.dumps(saved, indent=2)}\n".encode()


def _recorded(host: Host, machine: str) -> tuple[str, ...] | None:
    """Empty if the record is another machine's. None if there is none, or a damaged one, which must not stop a boot."""
    try:
        with records.opened(host, census.RECORD, "") as saved:
            return tuple(str(each) for each in saved["gpus"]) if saved["machine"] == machine else ()
    except NodeError:
        return None


def _from_slurm(host: Host) -> Census:
    """A file that came with the image, or that other machines read too, says nothing of this one."""
    from . import slurm, slurm_conf  # here, to spare a boot with GPUs

    whole = [each for each in slurm_conf.gres_files(host) if each.value[len("/dev/nvidia") :].isdigit()]
    files = dict.fromkeys(each.file for each in whole)
    own = [
        file
        for file in files
        if host.mtime(file) >= host.mtime(MANIFEST) and not slurm.gres_file(host, file).network_file_system
    ]
    return Census(sum(each.file in own for each in whole), own[0]) if own else Census()


def _counted(host: Host, state: State) -> Census:
    machine = _machine(host)
    recorded = _recorded(host, machine)
    if recorded is None and not state.gpus and state.has_driver:
        return _from_slurm(host)
    addresses = recorded or ()
    # It only grows, so that no run or boot forgets a GPU that is gone.
    outdated = bool(machine) and len(state.gpus) > len(addresses)
    return Census(len(addresses), census.RECORD if addresses else "", addresses, outdated=outdated)


def probe(host: Host, state: State) -> Census:
    if not host.live:
        return Census()
    return replace(_counted(host, state), machine_type=host.read(census.PRODUCT_NAME).strip())
