"""Keeps `provision` from taking back what `upgrade` installed, when the inventory was not brought up to date."""

from __future__ import annotations

from ...catalog import gpus, upgrade
from ...catalog.family import version_key
from ...catalog.platforms import RUNFILE
from ...errors import NodeError
from ...state.node import State
from ...state.system import Record
from .order import ABSENT, Order

NEW_DRIVER_IS_IN = (upgrade.SWAPPING, upgrade.VERIFIED, upgrade.DONE)


def _parts(label: str) -> tuple[str, str]:
    version, __, module_type = label.partition(", ")
    return version, module_type


def _is_older(order: Order, record: Record) -> bool:
    if order.version:
        return version_key(order.version) < version_key(record.version)
    return order.branch < gpus.branch_of(record.version)


def _is_former(state: State, order: Order) -> bool:
    """Whether the order goes back in anything that the upgrade changed."""
    record, last = state.platform.record, state.upgrade
    version, module_type = _parts(last.before)
    went_down = version_key(record.version) < version_key(version)
    same_runfile_version = order.source == last.former_source == RUNFILE and order.version == version
    return (
        order.version == version != record.version
        or (order.newest and order.branch == gpus.branch_of(version) and went_down)
        or order.branch == gpus.branch_of(version) != gpus.branch_of(record.version)
        or order.module_type == module_type != record.module_type
        or order.source == last.former_source != record.source
        # GRID's runfile has the version of the plain one.
        or (same_runfile_version and order.runfile.sha256 not in ("", record.checksum))
    )


def takes_back(state: State, order: Order) -> bool:
    """Only the last upgrade is on record, so any older driver counts too: an earlier upgrade may have replaced it."""
    record, last = state.platform.record, state.upgrade
    if order.source == ABSENT or not record.version:
        return False
    installed = (record.version, record.module_type)
    if last.stage in NEW_DRIVER_IS_IN and installed == _parts(last.after):
        return _is_former(state, order) or _is_older(order, record)
    return installed == _parts(last.before) and last.stage not in upgrade.UNFINISHED and _is_older(order, record)


def require_kept(state: State, order: Order) -> None:
    if not takes_back(state, order):
        return
    record = state.platform.record
    asked = order.version or f"branch {order.branch}"
    raise NodeError(
        f"gpunode.core.upgrade left this node with driver {record.version} ({record.module_type}, source "
        f"{record.source}), and the variables would take it back to {asked} ({order.module_type}, source "
        f"{order.source}). To keep it, name it in the inventory, or take nvidia_driver_version, _branch, _module_type, "
        "_source and _runfile_url out. To go back on purpose, run gpunode.core.upgrade with these variables, or "
        f"delete {upgrade.RECORD} and provision again."
    )
