"""A change of the driver for a run's list, and the node as check mode expects that change to leave it."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any, Mapping

from ...base.actions import CHANGE, INSTALL, REMOVE, REPLACE, Action
from ...node_state import State
from ...system.gpus.catalog import gpus
from ...system.kernels.state import ModuleFile
from ...system.packages.catalog import family
from ...system.packages.catalog.platforms import EXISTING
from . import existing, kernel
from .running_jobs import HARMLESS_TO_UPDATE
from .spec import ABSENT, InstallSpec

DRIVER = "the driver"


def version_to_come(state: State, spec: InstallSpec, change: str) -> str:
    """The version, or just the branch where only the repositories know more. `change` is the preview's."""
    present = state.driver.library_version
    if named := re.search(r" with ([0-9.]+)", change):
        return named[1]
    if present and gpus.branch_of(present) == spec.branch:
        return present
    return spec.version or spec.preferred or str(spec.branch)


def replaced(before: State, after: State) -> str:
    """What running jobs use and has been replaced or removed, in the words of the preview. Empty if nothing was."""
    was, now = (
        {name: each.version for name, each in state.platform.driver_packages.items()} for state in (before, after)
    )
    moved = sorted(name for name in was if was[name] != now.get(name) and not family.matches(HARMLESS_TO_UPDATE, name))
    if moved:
        return f"replace {', '.join(moved)}"
    drivers = {(each.driver.library_version, each.driver.from_runfile) for each in (before, after)}
    return "replace its files" if len(drivers) > 1 else ""


def of_change(state: State, spec: InstallSpec, version: str, change: str) -> Action:
    """`state` is from before the change, and `version` is the driver's after it."""
    present, new = state.driver.library_version, f"{version}, {spec.module_type} modules, source {spec.source}"
    if spec.source == ABSENT:
        return Action(REMOVE, DRIVER, present)
    if spec.source == EXISTING:
        names = ", ".join(each.name for each in spec.recipes[0].wants if not each.optional)
        return Action(REPLACE if change else INSTALL, names, f"for driver {spec.version}")
    if not present:
        return Action(INSTALL, DRIVER, new)
    if change and (version, spec.module_type) == existing.installed(state):
        return Action(REPLACE, f"packages of driver {present}", re.sub("^replace (or remove )?", "", change))
    if change:
        return Action(REPLACE, DRIVER, f"{present} with {new}")
    return Action(CHANGE, f"the packages of driver {present}", "what is missing is added, built or held")


def to_come(state: State, spec: InstallSpec, version: str) -> dict[str, Any]:
    """The driver that `once_installed` puts into a state."""
    if spec.source == ABSENT:
        return {"version": "", "type": "", "kernels": []}
    return {
        "version": version,
        "type": spec.module_type,
        "kernels": [each.release for each in kernel.to_serve(state, spec.image)],
    }


def once_installed(state: State, driver: Mapping[str, Any]) -> State:
    module = ModuleFile("", driver["version"], driver["type"], companions=("nvidia-uvm",))
    installed = (
        replace(each, module=module if each.release in driver["kernels"] else None) for each in state.kernels.installed
    )
    return replace(
        state,
        kernels=replace(state.kernels, installed=tuple(installed)),
        driver=replace(state.driver, library_version=driver["version"], removed=not driver["version"]),
    )
