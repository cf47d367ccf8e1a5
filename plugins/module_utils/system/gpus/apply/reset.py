"""Gets the node's own daemons out of the way of a change to its GPUs, and resets GPUs."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, replace
from typing import Sequence

from ....base import records
from ....base.host import Host, Result
from ....base.layout import JOB_TIMEOUT
from ....base.stored import Restorer
from ....node_state import State
from ...steps.apply.perform import await_jobs, perform
from ...steps.steps import alone
from ...systemd.probe import systemd
from ..catalog.daemons import PAUSED_RECORD, PAUSED_UNITS
from ..probe import smi
from ..state import SmiGpu

PAUSED_SCHEMA = 1
RESET_TIMEOUT = 180
# nvidia-smi's words for a reset that broke off, after which it asks for a reboot. The new mode may hold all the same.
UNSTABLE = "unstable state"
DISPLAY_MODULE = "nvidia-drm"


@dataclass(frozen=True)
class Owed:
    units: tuple[str, ...] = ()
    persistence: tuple[str, ...] = ()  # the GPUs' addresses
    settings: tuple[str, ...] = ()  # the same
    modules: tuple[str, ...] = ()


def running_daemons(host: Host) -> list[str]:
    active = systemd.active_states(host)
    return [unit for unit in PAUSED_UNITS if active.get(unit) == "active"]


def owed(host: Host) -> Owed:
    way_out = f"Delete it, run again, and start whichever of {', '.join(PAUSED_UNITS)} should be running."
    with records.opened(host, PAUSED_RECORD, way_out) as saved:
        return Restorer().restore(Owed, saved)


def _save(host: Host, due: Owed) -> None:
    if due == Owed():
        host.remove(PAUSED_RECORD)
    else:
        host.write(PAUSED_RECORD, json.dumps({"schema": PAUSED_SCHEMA, **asdict(due)}).encode())


def owe(host: Host, kind: str, names: Sequence[str]) -> None:
    """Record what must be put back. Call it before the change, so that the next run makes up for a killed one."""
    now = owed(host)
    _save(host, replace(now, **{kind: tuple(dict.fromkeys((*getattr(now, kind), *names)))}))


def paid(host: Host, kind: str) -> None:
    _save(host, replace(owed(host), **{kind: ()}))


def pause(host: Host, state: State, units: Sequence[str]) -> list[str]:
    """Stop the units until `resume`. Units that require these, such as the target, stay up."""
    owed(host)  # `resume` needs it, so a damaged one must stop the change
    for unit in units:
        owe(host, "units", [unit])
        perform(host, state, alone("stop", unit))
    return [f"systemctl stop {unit}" for unit in units]


def resume(host: Host, state: State, wait: bool) -> tuple[list[str], list[str]]:
    """Puts back what was paused. Gives the steps, and what failed. A GPU's own state stays owed until it is back.

    A unit that comes before the paused ones must not wait for them.
    """
    due, results = owed(host), {}
    if due.modules:
        results[f"modprobe {DISPLAY_MODULE}"] = loaded = host.run(["modprobe", DISPLAY_MODULE])
        if loaded.ok:
            paid(host, "modules")
    if due.persistence:
        arguments = ["-i", ",".join(due.persistence), "-pm", "1"]
        result = smi.call(host, state.driver, arguments, RESET_TIMEOUT)
        if result.rc in (0, smi.CORRUPT_INFOROM):
            paid(host, "persistence")
        else:
            results[f"nvidia-smi {' '.join(arguments)}"] = result
    units = due.units[::-1]
    for unit in units:
        results[f"systemctl start {unit}"] = host.run(["systemctl", "start", "--no-block", unit])
    paid(host, "units")  # one that has been masked or removed since must not fail every later run
    await_jobs(host, units if wait else [], JOB_TIMEOUT)
    failures = [f"`{command}` failed: {result.complaint}" for command, result in results.items() if not result.ok]
    return [f"systemctl start {unit}" for unit in units], failures


def reset(host: Host, state: State, gpus: Sequence[SmiGpu]) -> str:
    """Reset the GPUs, and give the refusal if any. In a virtual machine it may do nothing. `resume` must follow."""

    def call(chosen: Sequence[str], *arguments: str) -> Result:
        return smi.call(host, state.driver, ["-i", ",".join(chosen), *arguments], RESET_TIMEOUT)

    # persistenced closes these GPUs and keeps the others. The kernel refuses to unload an nvidia_drm that is in use.
    persistent = [gpu.address for gpu in gpus if gpu.persistence]
    if persistent:
        owe(host, "persistence", persistent)
        call(persistent, "-pm", "0")
    # One that modprobe cannot find, as under a driver root, would not come back.
    unload = "nvidia_drm" in state.driver.loaded_modules and host.run(["modprobe", "--dry-run", DISPLAY_MODULE]).ok
    if unload:
        owe(host, "modules", [DISPLAY_MODULE])
        host.run(["rmmod", "nvidia_drm"])
    result = call([gpu.address for gpu in gpus], "-r")
    if unload and host.run(["modprobe", DISPLAY_MODULE]).ok:
        paid(host, "modules")
    if persistent:  # at once: without a client, the driver may let go of the GPU and its instances
        call(persistent, "-pm", "1")
    return "" if result.ok and "not supported" not in result.out else result.complaint
