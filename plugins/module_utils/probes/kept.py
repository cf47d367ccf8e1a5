"""What earlier runs were told: each role's record, and the variables that our own files show."""

from __future__ import annotations

import re
from typing import Any

from ..catalog import driver_files, engines, kept, layout
from ..errors import NodeError
from ..host import Host
from . import hardware, records

WAY_OUT = "Delete it, and provision again with the variables that this node should have."
# A variable, the file that shows it, and its place there.
SHOWN = (
    ("nvidia_modules_options", layout.MODPROBE_CONFIG, r"^options nvidia (.+)"),
    ("nvidia_modules_uvm_options", layout.MODPROBE_CONFIG, r"^options nvidia-uvm (.+)"),
    ("gpunode_boot_ready_timeout", f"{layout.UNIT_DIRECTORY}/{layout.READY_SERVICE}", r" --timeout ([0-9]+)$"),
    ("gpunode_boot_metrics_interval", f"{layout.UNIT_DIRECTORY}/{layout.METRICS_TIMER}", r"InactiveSec=([0-9]+)$"),
    ("nvidia_driver_signing_key", driver_files.SIGNING_CONFIG, r"^mok_signing_key=(.+)"),
)


def _record(host: Host, role: str) -> dict[str, Any]:
    with records.opened(host, kept.record_path(role), WAY_OUT) as saved:
        if saved["schema"] != kept.SCHEMA:
            raise ValueError(f"its schema is not {kept.SCHEMA}")
        return {name: value for name, value in saved["variables"].items() if name in kept.RECORDED[role]}


def _told_toolkit(host: Host, name: str, default: str) -> str:
    try:
        return str(_record(host, kept.TOOLKIT).get(f"{kept.TOOLKIT}_{name}", default)).lower()
    except NodeError:  # there is no record, or a damaged one, which the next run names
        return default


def declines_cdi(host: Host) -> bool:
    return _told_toolkit(host, "cdi", "true").strip() in ("false", "no", "off", "0")


def engines_left_out(host: Host) -> tuple[str, ...]:
    """Those that the toolkit's role was told to leave alone."""
    # A list, or text with commas.
    named = re.findall(r"[\w-]+", _told_toolkit(host, "engines", "auto"))
    names = {engines.SPELLINGS.get(each, each) for each in named}
    return () if "auto" in names else tuple(each for each in engines.KINDS if each not in names)


def _shown(host: Host) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, path, pattern in SHOWN:
        if match := re.search(pattern, host.read(path), re.MULTILINE):
            found[name] = match[1]
    if metrics := host.read(f"{layout.UNIT_DIRECTORY}/{layout.METRICS_SERVICE}"):
        found["gpunode_boot_metrics_cuda"] = " --no-cuda" not in metrics
    return found


def probe(host: Host) -> dict[str, Any]:
    recorded = (role for role in kept.RECORDED if host.exists(kept.record_path(role)))
    return {
        "records": {role: _record(host, role) for role in recorded},
        "shown": _shown(host),
        "driver_root": hardware.saved_driver_root(host),
    }
