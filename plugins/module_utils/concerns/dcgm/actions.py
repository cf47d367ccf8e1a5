"""A change of DCGM's packages for a run's list."""

from __future__ import annotations

from ...base.actions import CHANGE, INSTALL, REMOVE, STOP, Action
from ...node_state import State
from ...system.gpus.catalog.daemons import DCGM_EXPORTER_UNIT, DCGM_UNIT
from ...system.packages.lockstep import LATEST
from ...system.packages.state import Platform
from . import catalog, packages
from .config import PackageConfig

# The package, what people call it, and its unit.
PARTS = ((catalog.EXPORTER, "dcgm-exporter", DCGM_EXPORTER_UNIT), (catalog.CORE, "DCGM", DCGM_UNIT))
HOLDS = Action(CHANGE, "DCGM's packages", "what is missing is added or held")


def _removal(state: State, gone: list[str]) -> list[Action]:
    parts = [(title, unit) for package, title, unit in PARTS if package in gone]
    stopped = (Action(STOP, unit) for __, unit in parts if unit in state.systemd.active)
    return [*stopped, *(Action(REMOVE, title) for title, __ in parts)]


def foreseen(state: State, wanted: PackageConfig | None) -> list[Action]:
    """What a change to these packages, or to none, would do. Only the repositories know the newest version."""
    if not wanted:
        return _removal(state, packages.ours(state, state.dcgm.exporter_managed))
    dropped = state.dcgm.exporter_managed and not wanted.exporter and catalog.EXPORTER in state.platform.packages
    asked = {catalog.CORE: wanted.version, **({catalog.EXPORTER: wanted.exporter_version} if wanted.exporter else {})}
    listed = _removal(state, [catalog.EXPORTER] if dropped else [])
    for package, title, __ in PARTS:
        if package in asked and not packages.has_version(state, package, asked[package]):
            is_known = asked[package] != LATEST or package not in state.platform.packages
            listed.append(Action(INSTALL, title, asked[package], certain=is_known))
    return listed or [HOLDS]


def done(state: State, after: Platform) -> list[Action]:
    before = state.platform.packages
    listed = _removal(state, [name for name in before if name not in after.packages])
    for package, title, __ in PARTS:
        now = after.packages.get(package)
        if now and (
            package not in before or (before[package].version, before[package].complete) != (now.version, True)
        ):
            listed.append(Action(INSTALL, title, now.version))
    return listed or ([HOLDS] if catalog.CORE in after.packages else [])
