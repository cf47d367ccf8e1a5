"""What the optional concerns need in order to change GPUs: their state, and nvidia-smi."""

from __future__ import annotations

from dataclasses import replace

from ....base.errors import NodeError
from ....base.host import Host
from ....node_state import State
from ...stored_config import probe as stored_config
from ...stored_config.catalog import GRES, MIG, MPS, SETTINGS
from ..probe import hardware, smi


def gather_facts(host: Host, driver_root: str | None = None) -> State:
    """The hardware, the stored configs and nvidia-smi's report. With no root named, it is the one that was saved."""
    state = hardware.with_smi(host, hardware.gather_facts(host, driver_root))
    if state.smi.status != "ok":
        unasked = "it is not installed" if "nvidia" in state.driver.loaded_modules else "the driver is not loaded"
        raise NodeError(f"nvidia-smi gives no report: {state.smi.error or unasked}. `gpunode doctor` names the cause.")
    return replace(state, parts=stored_config.probe(host, (SETTINGS, MIG, MPS, GRES)))


def run_smi(host: Host, state: State, *arguments: str, timeout: float = smi.DEFAULT_TIMEOUT) -> str:
    """nvidia-smi's output, or NodeError. Where a failure is an answer, use `smi.call`."""
    result = smi.call(host, state.driver, arguments, timeout)
    if result.rc not in (0, smi.CORRUPT_INFOROM):
        raise NodeError(f"`nvidia-smi {' '.join(arguments)}` failed: {result.complaint}")
    return result.out
