"""The plan of the role nvidia_fabric: drop-ins that tie Fabric Manager and IMEX to the hardware and the boot order."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Mapping

from ...base import changes, layout
from ...base.plan import Plan, RunNeeds
from ...node_state import State
from ...system.gpus import fabric_needs
from ...system.gpus.catalog.fabric import FABRIC_DROP_IN, MANAGER, SERVICES, TITLES
from ...system.packages.catalog.platforms import EXISTING
from ...system.role_variables import Context, RoleVariables, Values
from ...system.systemd.boot_order import BootOrder
from ..driver import plan as driver
from . import restart


@dataclass(frozen=True)
class FabricPlan(Plan):
    work: str = ""  # the packages to add to a driver that is there, in words
    variables: Mapping[str, Any] = field(default_factory=dict)  # from which the node works them out

    def needs(self) -> RunNeeds:
        return RunNeeds(driver=bool(self.work))


def _drop_in(unit: str) -> str:
    return changes.drop_in_path(unit, FABRIC_DROP_IN)


def _drop_ins(state: State, consumers: list[str], component: str) -> list[changes.Change]:
    unit, found = SERVICES[component].unit, state.persistenced
    order = BootOrder.of(state, consumers)
    after_devices = order.add(layout.DEVICES_SERVICE, unit)
    in_time = order.add(unit, layout.READY_SERVICE)
    # The stock name waits for its owner, which the graph does not show.
    daemons = (found.stock_unit, *(each.unit for each in found.owners))
    after_daemon = after_devices and not any(order.starts_after(each, unit) for each in daemons)
    gate = changes.rendered(
        _drop_in(unit),
        "gate.conf.j2",
        manager=component == MANAGER,
        after_devices=after_devices,
        awaits=layout.awaits([found.stock_unit] if after_daemon else []),
        condition=layout.exec_condition(f"fabric-{component}"),
    )
    ready = changes.rendered(_drop_in(layout.READY_SERVICE), "ready.conf.j2", in_time=in_time)
    return [gate, ready] if component == MANAGER else [gate]


def _service_files(state: State, consumers: list[str], component: str, left_alone: bool) -> list[changes.Change]:
    name, unit = SERVICES[component].unit, state.fabric.unit(component)
    link = changes.enabled(name, unit.file)
    if left_alone or unit.masked or not unit.file or component not in state.fabric.installed:
        dangling = [] if unit.file or unit.masked else [link.path]
        ours = (each.path for each in _drop_ins(state, consumers, component)[::-1])
        return [changes.RemoveFile(path) for path in (*dangling, *ours)] if unit.gated else []
    # Whatever else runs one now will do so at the next boot too.
    elsewhere = component == MANAGER and state.fabric.manager_elsewhere
    return _drop_ins(state, consumers, component) + ([] if elsewhere else [link])


def _notes(state: State, needed: list[str]) -> list[str]:
    fabric = state.fabric
    notes = [f"{TITLES[each]} is needed and is not installed." for each in needed if each not in fabric.installed]
    masked = (each for each in needed if fabric.unit(each).masked)
    return notes + [f"{SERVICES[each].unit} is masked, and is left so." for each in masked]


def plan(state: State, variables: Values) -> FabricPlan:
    needed = fabric_needs.components(state, variables)
    # A driver that this run provides brings the fabric's packages with it.
    with_driver = variables.get("driver_source", EXISTING) != EXISTING
    work = driver.fabric_work(state, variables) if needed and not with_driver else ""
    restart.require_no_restart(state, variables)
    left_alone = fabric_needs.enabled(variables) is False
    # What is installed gets its condition also where it is not needed: that is where it would fail.
    planned = [file for each in SERVICES for file in _service_files(state, variables["consumers"], each, left_alone)]
    concerned = state.fabric.installed or fabric_needs.components(state, {**variables, "nvidia_fabric_enabled": "auto"})
    if left_alone and concerned:
        planned.insert(0, changes.rendered(layout.FABRIC_LEFT_ALONE, "left-alone.j2"))
    elif state.fabric.left_alone and not left_alone:
        planned.append(changes.RemoveFile(layout.FABRIC_LEFT_ALONE))
    return FabricPlan(planned, _notes(state, needed), work, variables if work else {})


class Variables(RoleVariables):
    recorded = ("nvidia_fabric_enabled",)
    extends = ("driver",)  # the packages come from the driver's repository

    def unrecorded(self, context: Context) -> Values:
        return {"nvidia_fabric_enabled": False if context.state.fabric.left_alone else "auto"}
