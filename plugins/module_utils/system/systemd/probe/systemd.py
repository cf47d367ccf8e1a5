"""What the running systemd says, next to what the unit files say."""

from __future__ import annotations

import contextlib
import errno
import os
import re
from typing import Iterable, Iterator, Sequence

from ....base import layout
from ....base.errors import NodeError
from ....base.host import NOT_RUN, Host
from ...processes.probe import processes
from ..state import Systemd
from .unit_files import Units, assignments


def is_chroot(host: Host) -> bool:
    """Whether this is a chroot, by systemd's own test, which only root can make."""
    ours, first = host.stat("/"), host.stat("/proc/1/root")
    return bool(ours and first and not os.path.samestat(ours, first))


def is_running(host: Host) -> bool:
    # A chroot may have its builder's /run mounted.
    return host.live and host.exists("/run/systemd/system") and not is_chroot(host)


def _ask(host: Host, *arguments: str) -> str:
    """What systemctl prints. Its failure is noted, so that the doctor skips and `require_answers` refuses."""
    result = host.run(["systemctl", *arguments])
    if not result.ok and (result.rc != NOT_RUN or host.which("systemctl")):
        host.unread.setdefault("systemctl", OSError(errno.EIO, result.complaint))
    return result.out


@contextlib.contextmanager
def require_answers(host: Host) -> Iterator[None]:
    """Raises NodeError if systemctl failed in the block: it would seem that nothing runs. A user may be refused."""
    host.unread.pop("systemctl", None)
    yield
    error = host.unread.get("systemctl")
    if error and not isinstance(error, PermissionError):
        raise NodeError(f"systemctl cannot say what runs on this node: {error.strerror}")


def show(host: Host, units: Sequence[str], *properties: str) -> list[dict[str, str]]:
    """The properties of each unit, with repeated ones joined."""
    named = [unit for unit in units if "@." not in unit]  # a template's name fails the whole command
    if not named or not is_running(host):
        return []
    shown = _ask(host, "show", f"--property=Id,{','.join(properties)}", "--", *named)
    described = []
    for block in filter(None, shown.split("\n\n")):
        values: dict[str, str] = {}
        for key, value in assignments(block):
            values[key] = f"{values.get(key, '')} {value}".strip()
        described.append(values)
    return described


def _active_states(host: Host) -> dict[str, str]:
    if not is_running(host):
        return {}
    listing = _ask(host, "list-units", "--type=service,target,timer,path", "--plain", "--no-legend", "--full")
    rows = (line.lstrip("* ").split() for line in listing.splitlines())
    return {row[0]: row[2] for row in rows if len(row) > 2 and row[2] != "inactive"}


def active_states(host: Host) -> dict[str, str]:
    """The state of each unit that is not inactive, for an action. Raises NodeError if systemd does not say."""
    with require_answers(host):
        return _active_states(host)


def jobs(host: Host) -> dict[str, str]:
    if not is_running(host):
        return {}
    rows = map(str.split, _ask(host, "list-jobs", "--no-legend", "--full").splitlines())
    return {row[1]: row[3] for row in rows if len(row) > 3 and row[0].isdigit()}


def has_jobs(host: Host, units: Iterable[str]) -> bool:
    """Whether one of the units may still have a job. It may, as long as systemd does not say."""
    try:
        with require_answers(host):
            return not jobs(host).keys().isdisjoint(units)
    except NodeError:
        return True


def loses_gpus_on_reload(scope: dict[str, str]) -> bool:
    # A reload puts back the device rules that systemd knows, and NVIDIA's legacy hook never told it of the GPUs.
    restricted = scope.get("DevicePolicy") in ("strict", "closed") or bool(scope.get("DeviceAllow"))
    return restricted and not re.search(r"nvidiactl|195:255|char-(?:195|\*|nvidia)", scope.get("DeviceAllow", ""))


def probe(host: Host, units: Units, of_interest: Iterable[str], optional_units: Iterable[str] = ()) -> Systemd:
    from . import module_loaders  # here, to spare a boot

    ours = (layout.DEVICES_SERVICE, layout.READY_SERVICE, *optional_units, layout.READY_TARGET)
    watched = sorted({layout.STOCK_UNIT, *of_interest})
    running = is_running(host)
    scopes = show(host, processes.gpu_container_scopes(host), "DevicePolicy", "DeviceAllow")
    outdated = any(unit.get("NeedDaemonReload") == "yes" for unit in show(host, watched, "NeedDaemonReload"))
    queued = jobs(host)  # before the states, so that a job that ends meanwhile shows in one or the other
    return Systemd(
        installed=bool(host.which("systemd", ("/usr/lib/systemd", "/lib/systemd"))),
        running=running,
        ordering=units.ordering(units.started_at_boot().union(watched)),
        active=_active_states(host),
        jobs=queued,
        module_loaders=module_loaders.probe(host, units),
        own_units=tuple(name for name in ours if units.get(name).own),
        consumers=tuple(units.with_drop_in(layout.CONSUMER_DROP_IN)),
        metrics_file=units.get(layout.METRICS_SERVICE).own.get(layout.METRICS_KEY, ""),
        reload_due=running and (outdated or host.exists(layout.RELOAD_DUE)),
        reload_would_break=tuple(scope["Id"] for scope in scopes if loses_gpus_on_reload(scope)),
    )


def invocation(host: Host, unit: str) -> str:
    """The id that tells this run of the unit from every other, or "" when it is not running."""
    shown = show(host, [unit] if unit else [], "ActiveState", "InvocationID")
    return shown[0].get("InvocationID", "") if shown and shown[0].get("ActiveState") == "active" else ""
