"""The drop-ins that tie Fabric Manager and IMEX to the hardware that a boot finds, and into the boot order."""

from __future__ import annotations

from typing import Any

from ..catalog import boot_steps, layout
from ..catalog.fabric import DROP_IN, MANAGER, SERVICES, TITLES
from ..state.node import State
from . import fabric_needs, fabric_restart, files
from .ordering import BootOrder


def _drop_in(unit: str) -> str:
    return files.drop_in_path(unit, DROP_IN)


def _drop_ins(state: State, consumers: list[str], component: str) -> list[files.File]:
    unit, found = SERVICES[component].unit, state.persistenced
    order = BootOrder.of(state, consumers)
    after_devices = order.add(layout.DEVICES_SERVICE, unit)
    in_time = order.add(unit, layout.READY_SERVICE)
    # The stock name waits for its owner, which the graph does not show.
    daemons = (found.stock_unit, *(each.unit for each in found.owners))
    after_daemon = after_devices and not any(order.starts_after(each, unit) for each in daemons)
    gate = files.rendered(
        _drop_in(unit),
        "gate.conf.j2",
        manager=component == MANAGER,
        after_devices=after_devices,
        awaits=boot_steps.awaits([found.stock_unit] * after_daemon),
        condition=boot_steps.condition(f"fabric-{component}"),
    )
    ready = files.rendered(_drop_in(layout.READY_SERVICE), "ready.conf.j2", in_time=in_time)
    return [gate, ready] if component == MANAGER else [gate]


def _service_files(state: State, consumers: list[str], component: str, left_alone: bool) -> list[files.File]:
    name, unit = SERVICES[component].unit, state.fabric.unit(component)
    link = files.enabled(name, unit.file)
    if left_alone or unit.masked or not unit.file or component not in state.fabric.installed:
        dangling = [link["path"]] * (not unit.file and not unit.masked)
        ours = (each["path"] for each in _drop_ins(state, consumers, component)[::-1])
        return [files.absent(path) for path in (*dangling, *ours)] if unit.gated else []
    # Whatever else runs one now will do so at the next boot too.
    elsewhere = component == MANAGER and state.fabric.manager_elsewhere
    return _drop_ins(state, consumers, component) + [link] * (not elsewhere)


def _notes(state: State, needed: list[str]) -> list[str]:
    fabric = state.fabric
    notes = [f"{TITLES[each]} is needed and is not installed." for each in needed if each not in fabric.installed]
    masked = (each for each in needed if fabric.unit(each).masked)
    return notes + [f"{SERVICES[each].unit} is masked, and is left so." for each in masked]


def plan(state: State, wishes: dict[str, Any]) -> dict[str, Any]:
    fabric_restart.require_no_restart(state, wishes)
    needed = fabric_needs.components(state, wishes)
    left_alone = fabric_needs.enabled(wishes) is False
    # What is installed gets its condition also where it is not needed: that is where it would fail.
    planned = [file for each in SERVICES for file in _service_files(state, wishes["consumers"], each, left_alone)]
    concerned = state.fabric.installed or fabric_needs.components(state, {**wishes, "nvidia_fabric_enabled": "auto"})
    if left_alone and concerned:
        planned.insert(0, files.rendered(layout.FABRIC_LEFT_ALONE, "left-alone.j2"))
    elif state.fabric.left_alone and not left_alone:
        planned.append(files.absent(layout.FABRIC_LEFT_ALONE))
    return {"components": needed, "files": planned, "notes": _notes(state, needed)}
