"""What the running systemd says, next to what the unit files say."""

from __future__ import annotations

import errno
import os
import re
from typing import Iterable, Sequence

from ..catalog import layout, parts
from ..host import Host
from ..state.services import Systemd
from . import module_loaders, processes
from .unit_files import Units, assignments

OWN_UNITS = (layout.DEVICES_SERVICE, layout.READY_SERVICE, *parts.UNITS, layout.READY_TARGET)


def is_chroot(host: Host) -> bool:
    """systemd's own test, which only root can make."""
    ours, first = host.stat("/"), host.stat("/proc/1/root")
    return bool(ours and first and not os.path.samestat(ours, first))


def is_running(host: Host) -> bool:
    """A chroot may have its builder's /run mounted."""
    return host.live and host.exists("/run/systemd/system") and not is_chroot(host)


def show(host: Host, units: Sequence[str], *properties: str) -> list[dict[str, str]]:
    """The properties of each unit, with repeated ones joined."""
    if not units or not is_running(host):
        return []
    result = host.run(["systemctl", "show", f"--property=Id,{','.join(properties)}", "--", *units])
    described = []
    for block in filter(None, result.out.split("\n\n")):
        values: dict[str, str] = {}
        for key, value in assignments(block):
            values[key] = f"{values.get(key, '')} {value}".strip()
        described.append(values)
    return described


def active_states(host: Host) -> dict[str, str]:
    if not is_running(host):
        return {}
    listing = host.run(
        ["systemctl", "list-units", "--type=service,target,timer,path", "--plain", "--no-legend", "--full"]
    )
    if not listing.ok:  # or every unit would seem to be inactive
        host.unread.setdefault("systemctl", OSError(errno.EIO, listing.complaint))
    rows = (line.lstrip("* ").split() for line in listing.out.splitlines())
    return {row[0]: row[2] for row in rows if len(row) > 2 and row[2] != "inactive"}


def jobs(host: Host) -> dict[str, str]:
    if not is_running(host):
        return {}
    rows = map(str.split, host.run(["systemctl", "list-jobs", "--no-legend", "--full"]).out.splitlines())
    return {row[1]: row[3] for row in rows if len(row) > 3 and row[0].isdigit()}


def loses_gpus_on_reload(scope: dict[str, str]) -> bool:
    """A reload puts back the device rules that systemd knows, and NVIDIA's legacy hook never told it of the GPUs."""
    restricted = scope.get("DevicePolicy") in ("strict", "closed") or bool(scope.get("DeviceAllow"))
    return restricted and not re.search(r"nvidiactl|195:255|char-(?:195|\*|nvidia)", scope.get("DeviceAllow", ""))


def probe(host: Host, units: Units, of_interest: Iterable[str]) -> Systemd:
    watched = sorted({layout.STOCK_UNIT, *of_interest})
    running = is_running(host)
    scopes = show(host, processes.gpu_container_scopes(host), "DevicePolicy", "DeviceAllow")
    outdated = any(unit.get("NeedDaemonReload") == "yes" for unit in show(host, watched, "NeedDaemonReload"))
    queued = jobs(host)  # before the states, so that a job that ends meanwhile shows in one or the other
    return Systemd(
        installed=bool(host.which("systemd", ("/usr/lib/systemd", "/lib/systemd"))),
        running=running,
        ordering=units.ordering(units.started_at_boot().union(watched)),
        active=active_states(host),
        jobs=queued,
        module_loaders=module_loaders.probe(host, units),
        own_units=tuple(name for name in OWN_UNITS if units.get(name).own),
        consumers=tuple(units.with_drop_in(layout.CONSUMER_DROP_IN)),
        metrics_file=units.get(layout.METRICS_SERVICE).own.get(layout.METRICS_KEY, ""),
        reload_due=running and (outdated or host.exists(layout.RELOAD_DUE)),
        reload_would_break=tuple(scope["Id"] for scope in scopes if loses_gpus_on_reload(scope)),
    )
