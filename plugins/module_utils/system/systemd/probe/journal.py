"""Reads why a unit failed from this boot's journal."""

from __future__ import annotations

import re
import time
from dataclasses import replace

from ....base import layout
from ....base.host import Host, Result
from ....base.log_lines import ERROR, error_line, lines_of, plain, telling
from ....node_state import State
from ..catalog import FABRIC_MANAGER, LOG_FILES
from ..state import UnitLog
from . import systemd

MAX_LINES = 1000
MAX_FILE_END = 64 * 1024
MAX_JOURNAL_END = 128 * 1024
MAX_UNITS = 16
TIMEOUT = 10
# After so many seconds no further unit is asked for: Slurm's health check drains a node whose doctor is slow.
PATIENCE = 5
ENGINE_UNITS = ("docker", "containerd", "crio", "podman", "k3s", "rke2")  # how their names begin
GPU_UNIT = re.compile(r"nvidia|gpu|dcgm|cuda|fabric|imex|nvsm|dkms|^systemd-modules-load\.|^slurmd\.|^kubelet\.")


def _journal(host: Host, *matches: str) -> Result:
    """The journal's end, in whole lines: a line that is cut could have a secret without the name that masks it."""
    result = host.run(["journalctl", "--boot", *matches, "--output=cat", f"--lines={MAX_LINES}"], TIMEOUT)
    if len(result.out) <= MAX_JOURNAL_END:
        return result
    return replace(result, out=result.out[-MAX_JOURNAL_END:].partition("\n")[2])


def _own_log(host: Host, unit: str) -> UnitLog:
    """The error in the file that the unit's program logs to, if it has written there in this boot."""
    path = LOG_FILES.get(unit, "")
    booted = re.search(r"^btime (\d+)", host.read("/proc/stat"), re.MULTILINE) if path else None
    if not path or (booted and host.mtime(path) < int(booted[1])):
        return UnitLog()
    return UnitLog(error_line(host.read_end(path, MAX_FILE_END)), file=path)


def daemons_error(host: Host) -> UnitLog:
    """nvidia-persistenced's error, by its name: journald cannot tell the unit of a process that has already ended."""
    log = _journal(host, f"--identifier={layout.DAEMON}").out
    return UnitLog(error_line("".join(log.rpartition("Started (")[1:]) or log))


def read(host: Host, unit: str, runs_daemon: bool = False) -> UnitLog:
    """The telling line of the unit's last start in this boot."""
    result = _journal(host, f"--unit={unit}")
    found = telling(lines_of(result.out))
    if found.rank >= ERROR:
        return UnitLog(found.text)
    asks_again = (runs_daemon or "persistenced" in unit) and not result.timed_out
    elsewhere = daemons_error(host) if asks_again else _own_log(host, unit)
    if elsewhere.line:
        return elsewhere
    # To a user who may see only their own messages, journalctl says so and succeeds.
    if not result.ok or (not found.text and "not seeing messages" in result.err):
        return UnitLog(unread=plain(next(iter(result.err.strip().splitlines()), result.complaint)))
    return UnitLog(found.text)


def of_last_start(host: Host, unit: str) -> UnitLog:
    """The error of a unit that this run has just started. What an earlier start said comes second."""
    start = host.run(["systemctl", "show", "--property=InvocationID", "--value", unit]).out.strip()
    host.run(["journalctl", "--sync"])
    line = error_line(_journal(host, f"_SYSTEMD_INVOCATION_ID={start}").out) if start else ""
    return UnitLog(line) if line else read(host, unit)


def _failing(host: Host, state: State) -> list[str]:
    """The units of the GPUs and the engines that have failed, or that systemd keeps starting again."""
    engines = (each.unit for each in state.engine_details.values())
    named = {*engines, *state.persistenced.all_units, *state.systemd.module_loaders, *state.systemd.consumers}
    states = {
        unit: status
        for unit, status in state.systemd.active.items()
        if unit in named or unit.startswith(ENGINE_UNITS) or GPU_UNIT.search(unit)
    }
    failed = [unit for unit, status in states.items() if status == "failed"]
    starting = systemd.show(host, [unit for unit, status in states.items() if status == "activating"], "NRestarts")
    failed += [each["Id"] for each in starting if each.get("NRestarts", "0") != "0"]
    return sorted(failed, key=lambda unit: unit not in named)[:MAX_UNITS]


def _unit_in_doubt(state: State) -> str:
    """The unit that may hide an error of its daemon: a script can ignore one, and one GPU's does not end the daemon."""
    found = state.persistenced
    if "nvidia" not in state.driver.loaded_modules or not state.systemd.running:
        return ""
    if not found.host_daemons:
        return found.settled_owner or next((each.unit for each in found.owners if each.enabled), "")
    return found.host_daemons[0].unit if any(gpu.persistence is False for gpu in state.smi.gpus) else ""


def probe(host: Host, state: State) -> dict[str, UnitLog]:
    """Unit -> its log. A healthy node's journal is not read."""
    daemons, doubted = state.persistenced.all_units, _unit_in_doubt(state)
    failing, deadline = _failing(host, state), time.monotonic() + PATIENCE
    late = UnitLog(unread="journalctl is too slow")
    logs = {unit: read(host, unit, unit in daemons) if time.monotonic() < deadline else late for unit in failing}
    if doubted and daemons.isdisjoint(logs) and time.monotonic() < deadline and (said := daemons_error(host)).line:
        logs[doubted] = said
    waiting = any(gpu.fabric_state == "In Progress" for gpu in state.smi.gpus)
    if waiting and FABRIC_MANAGER not in logs and (said := _own_log(host, FABRIC_MANAGER)).line:
        logs[FABRIC_MANAGER] = said
    return logs
