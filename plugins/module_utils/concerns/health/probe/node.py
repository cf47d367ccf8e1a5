"""Reads the hardware's health from sysfs, nvidia-smi, CUDA and the kernel log."""

from __future__ import annotations

import re
from dataclasses import replace

from ....base.host import Host
from ....base.layout import PRODUCT_NAME
from ....node_state import State
from ....system.gpus.catalog.gpus import least_gpus
from ....system.gpus.probe import pci, smi
from ....system.processes.probe import processes
from ....system.systemd.probe import commands
from ....system.systemd.probe.unit_files import Units
from ..state import CudaRun, Health, Inforom, Sharing
from . import cuda as cuda_check

INFOROM_WARNING = re.compile(r"^WARNING: infoROM is corrupted at gpu [0-9A-Fa-f:.]+$", re.MULTILINE)

MPS_PROGRAMS = "nvidia-cuda-mps"  # the kernel cuts their names here


def probe_inforom(host: Host, state: State) -> Inforom:
    """The check of the GPUs' infoROMs, which nvidia-smi makes only for its plain table."""
    if state.smi.status != "ok":
        return Inforom()
    result = smi.call(host, state.driver, [])
    if result.rc != smi.CORRUPT_INFOROM:
        # Not its words: the table has the names of users' jobs.
        return Inforom(unread="" if result.ok else f"Plain nvidia-smi ended with status {result.rc}.")
    named = INFOROM_WARNING.findall(f"{result.out}\n{result.err}")
    return Inforom(unread="", warnings=tuple(named) or (f"nvidia-smi exits with status {result.rc}",))


def _sets_mode(command: commands.Command) -> bool:
    return command.program == "nvidia-smi" and bool(commands.option_values(command.argv, "-c", "--compute-mode"))


def _setters(host: Host) -> tuple[str, ...]:
    """The units that set a compute mode at boot, less those that run MPS and want the mode only for it."""
    units = Units(host)
    ran = {
        name: commands.of_unit(host, units.get(name)) for name in units.started_at_boot() if name.endswith(".service")
    }
    return tuple(
        name
        for name, found in sorted(ran.items())
        if any(map(_sets_mode, found)) and not any(each.program.startswith(MPS_PROGRAMS) for each in found)
    )


def probe_sharing(host: Host, state: State) -> Sharing:
    """Who set a GPU's compute mode, and who keeps its MIG mode from changing."""
    restricted = any(gpu.compute_mode not in ("", "Default") for gpu in state.smi.gpus)
    changing = any(gpu.condition.pending_mig not in (None, gpu.mig) for gpu in state.smi.gpus)
    return Sharing(
        mps_runs=restricted and any(processes.named(host, MPS_PROGRAMS)),
        mode_set_by=_setters(host) if restricted else (),
        holders=tuple(sorted({each.name for each in processes.holders(host)})) if changing else (),
    )


def hardware(host: Host, state: State) -> Health:
    """What sysfs says. Reading a GPU's configuration space is slow, so that is only done for one in doubt."""
    answering = {gpu.address for gpu in state.smi.gpus if not gpu.condition.lost}
    return Health(
        machine_type=host.read(PRODUCT_NAME).strip(),
        silent=tuple(
            gpu.address for gpu in state.own_gpus if gpu.address not in answering and pci.is_silent(host, gpu.address)
        ),
        slot_widths={gpu.address: pci.slot_width(host, gpu.address) for gpu in state.own_gpus},
    )


def probe(host: Host, state: State, cuda: bool = True, kernel: bool | None = None) -> Health:
    from concurrent.futures import ThreadPoolExecutor  # these here, to spare a boot

    from ....system.kernels.probe import kernel_log

    found = hardware(host, state)
    # The module loads only for a GPU, so one was there.
    if not state.own_gpus and not least_gpus(found.machine_type) and "nvidia" not in state.driver.loaded_modules:
        return found
    with ThreadPoolExecutor(1) as beside:  # both take a while on a machine with many GPUs
        table = beside.submit(probe_inforom, host, state)
        tried = cuda_check.probe(host, state, kernel=kernel) if cuda else CudaRun("The CUDA check was switched off.")
    found = replace(found, inforom=table.result())
    # The log comes last, to have what nvidia-smi and CUDA made the driver say.
    return replace(found, cuda=tried, sharing=probe_sharing(host, state), log=kernel_log.probe(host))
