"""The files that every optional concern has: its stored config, and the unit that restores it at boot.

A plan's `variables["boot_chain"]` has the chain's units in order, and whether the target requires each.
"""

from __future__ import annotations

import json
from typing import Any, Mapping

from ...base import changes, layout
from ...node_state import State
from ..systemd.boot_order import BootOrder
from . import catalog


def boot_order(state: State, variables: Mapping[str, Any]) -> BootOrder:
    """The node's boot order with the whole chain in it, to place a vendor's unit against."""
    order, units = BootOrder.of(state, variables["consumers"]), list(variables["boot_chain"])
    for first, then in zip(units, units[1:]):
        order.add(first, then)
    return order


def stored(name: str, config: Mapping[str, Any]) -> changes.Change:
    text = json.dumps({"schema": catalog.SCHEMA, **config}, indent=2)
    return changes.WriteFile(catalog.config_path(name), f"{text}\n")


def _requirement(unit: str) -> changes.Change:
    return changes.LinkFile(changes.unit_path(f"{layout.READY_TARGET}.requires/{unit}"), changes.unit_path(unit))


def unit_files(
    state: State, variables: Mapping[str, Any], name: str, timeout: int, **values: Any
) -> list[changes.Change]:
    """The unit and its links. The role's `gpunode-NAME.service.j2` extends `part.service.j2`, and gets `values`."""
    order, units, unit = boot_order(state, variables), list(variables["boot_chain"]), catalog.unit(name)
    place = units.index(unit)
    # The consumers by name, since a target whose requirement has failed holds nobody back.
    later = [each for each in (*units[place + 1 :], *variables["consumers"]) if order.add(unit, each)]
    earlier = [each for each in (layout.DEVICES_SERVICE, *units[:place]) if order.add(each, unit)]
    values.update(part=name, earlier=earlier, later=later, timeout=timeout)
    files = [changes.rendered(changes.unit_path(unit), f"{unit}.j2", **values), changes.enabled(unit)]
    return [*files, _requirement(unit)] if variables["boot_chain"][unit] else files


def no_files(state: State, name: str) -> list[changes.Change]:
    """Removes what the node has of the concern. The config goes last, so that a removal cut short is found again."""
    unit = catalog.unit(name)
    paths = (changes.enabled(unit).path, _requirement(unit).path, changes.unit_path(unit), catalog.config_path(name))
    return [changes.RemoveFile(path) for path in paths] if name in state.parts else []
