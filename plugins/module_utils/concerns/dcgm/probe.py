"""DCGM's program and units, our record of its packages, and the exporter's metrics."""

from __future__ import annotations

import re
from typing import Any

from ...base import records
from ...base.host import Host
from ...node_state import State
from ...system.gpus.catalog.daemons import DCGM_EXPORTER_UNIT, DCGM_PROGRAM, DCGM_UNITS
from ...system.stored_config.catalog import DCGM
from ...system.systemd.probe import systemd
from ...system.systemd.probe.unit_files import Units
from . import catalog
from .state import Dcgm, Listen, Metrics

SAMPLE = re.compile(r'^DCGM_\w+\{(?:[^\n]*?[ ,])??(?:UUID|uuid)="([^"\n]+)"', re.MULTILINE)
METRICS_TIMEOUT = 5
LOADER_CACHE, MAX_CACHE = "/etc/ld.so.cache", 16 * 1024 * 1024
# A row of /proc/net/tcp in state 0A, which is LISTEN.
LISTENER = re.compile(r"^ *\d+: \w+:(\w{4}) \S+ 0A ", re.MULTILINE)


def _record(host: Host) -> dict[str, Any]:
    with records.opened(host, catalog.RECORD, "Delete it, and provision with nvidia_dcgm_source: nvidia.") as saved:
        return saved


def is_library_cached(host: Host) -> bool:
    # Not by libcuda's reader of the cache, which the units' own steps would then have to import.
    return f"{catalog.LIBRARY}\0".encode() in (host.read_bytes(LOADER_CACHE, MAX_CACHE) or b"")


def probe(host: Host, units: Units) -> Dcgm:
    record, found = _record(host), [units.get(name) for name in DCGM_UNITS]
    return Dcgm(
        program=host.which(DCGM_PROGRAM),
        units={each.name: each.file for each in found if each.file},
        masked=tuple(each.name for each in found if each.masked),
        managed=bool(record),
        exporter_managed=bool(record.get("exporter")),
        unfinished=bool(record) and not record.get("complete"),
        library_uncached=bool(record.get("exporter")) and not is_library_cached(host),
    )


def sampled_gpus(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(SAMPLE.findall(text)))


def metrics(host: Host, state: State) -> Metrics | None:
    """What the exporter answers, if we set it up and it runs."""
    listen = state.stored_config(DCGM).get("exporter")
    if not listen or state.systemd.active.get(DCGM_EXPORTER_UNIT) != "active":
        return None
    local = Listen(**listen).from_here
    answer = host.http_get(local.address, local.port, "/metrics", METRICS_TIMEOUT)
    return Metrics(f"http://{local}/metrics", answer.err, sampled_gpus(answer.out))


def listening_ports(host: Host) -> set[int]:
    return {int(port, 16) for table in ("tcp", "tcp6") for port in LISTENER.findall(host.read(f"/proc/net/{table}"))}


def command_line(host: Host, unit: str) -> list[str]:
    """The arguments of the unit's main process, if it has one."""
    pid = "".join(each.get("MainPID", "") for each in systemd.show(host, [unit], "MainPID"))
    return host.read(f"/proc/{pid}/cmdline").split("\0")[:-1] if pid.strip("0") else []
