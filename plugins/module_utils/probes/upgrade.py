"""The record of an upgrade, and the modules that it would have to unload."""

from __future__ import annotations

import contextlib
from typing import Any, Iterator

from ..catalog import upgrade
from ..errors import NodeError
from ..host import Host
from ..state.upgrade import Upgrade
from . import records
from .text import number

ELF_32 = b"\x7fELF\x01"


@contextlib.contextmanager
def opened(host: Host) -> Iterator[dict[str, Any]]:
    """Empty where there has been no upgrade."""
    with records.opened(host, upgrade.RECORD, upgrade.IF_DAMAGED) as saved:
        if host.exists(upgrade.RECORD) and (
            saved.get("schema") != upgrade.SCHEMA or saved["stage"] not in upgrade.STAGES
        ):
            raise ValueError(f"it is not of schema {upgrade.SCHEMA}")
        yield saved


def probe(host: Host) -> Upgrade:
    """Only an upgrade needs the record, so damage to it stops nothing else."""
    try:
        with opened(host) as saved:
            former_source = saved.get("former", {}).get("order", {}).get("source", "")
            stage, before, after = (str(saved.get(name, "")) for name in ("stage", "before", "after"))
            return Upgrade(stage, before, after, str(former_source))
    except NodeError:
        return Upgrade(upgrade.DAMAGED)


def _with_users(host: Host, module: str) -> Iterator[str]:
    for user in host.names(f"/sys/module/{module}/holders"):
        yield from _with_users(host, user)
    yield module


def modules(host: Host) -> list[str]:
    """The driver's that are loaded and those that use them, such as nvidia_fs, in an order to unload them in."""
    loaded = (name for name in upgrade.MODULES if host.exists(f"/sys/module/{name}/initstate"))
    return list(dict.fromkeys(each for name in loaded for each in _with_users(host, name)))


def libraries_32_bit(host: Host) -> list[str]:
    """The driver's 32-bit libraries."""
    paths = (f"{each}/{name}" for each in upgrade.DIRECTORIES_32_BIT for name in ("libcuda.so.1", "libGLX_nvidia.so.0"))
    return [path for path in paths if host.read_bytes(path, len(ELF_32)) == ELF_32]


def drives_a_display(host: Host) -> bool:
    return bool(number(host.read("/sys/module/nvidia_drm/refcnt")))
