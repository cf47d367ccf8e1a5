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
from . import kernel
from .running_jobs import HARMLESS_TO_UPDATE
from .spec import ABSENT, InstallSpec

DRIVER = "the driver"
# For the checks whose faults these actions mend.
INSTALLS = "(install|replace) the driver|change the packages of driver"


def version_to_come(state: State, spec: InstallSpec, change: str) -> str:
    """The version, or just the branch where only the repositories know more. `change` is the preview's."""
    present = state.driver.library_version
    if named := re.search(r" with ([0-9.]+)", change):
        return named[1]
    if present and gpus.branch_of(present) == spec.branch:
        return present
    return spec.version or spec.preferred or str(spec.branch)


def has_replaced(before: State, after: State) -> bool:
    """Whether the driver, or a package that running jobs use, has been replaced or removed."""
    now = {name: each.version for name, each in after.platform.driver_packages.items()}
    in_use = (name for name in before.platform.driver_packages if not family.matches(HARMLESS_TO_UPDATE, name))
    moved = any(now.get(name) != before.platform.driver_packages[name].version for name in in_use)
    swapped = (each.driver.library_version and each.driver.from_runfile for each in (before, after))
    return moved or before.driver.library_version != after.driver.library_version or len(set(swapped)) > 1


def of_change(state: State, spec: InstallSpec, version: str, replaces: bool) -> Action:
    """`state` is from before the change, and `version` is the driver's after it."""
    present, new = state.driver.library_version, f"{version}, {spec.module_type} modules, source {spec.source}"
    if spec.source == ABSENT:
        return Action(REMOVE, DRIVER, present)
    if spec.source == EXISTING:
        names = ", ".join(each.name for each in spec.recipes[0].wants if not each.optional)
        return Action(REPLACE if replaces else INSTALL, names, f"for driver {spec.version}")
    if not present:
        return Action(INSTALL, DRIVER, new)
    if replaces:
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
