"""A change of the toolkit's packages, or of an engine, for a run's list."""

from __future__ import annotations

from typing import Any, Mapping

from ...base.actions import CHANGE, DELETE, INSTALL, REMOVE, RESTART, RESTART_DUE, WRITE, Action
from ...node_state import State
from ...system.packages.lockstep import LATEST
from ...system.packages.state import Platform
from . import packages
from .catalog import SUPERSEDED, TOOLKIT_PACKAGES
from .config import PackageConfig
from .state import Engine

TOOLKIT = "the container toolkit"
HOLDS = Action(CHANGE, "the container toolkit's packages to held")


def foreseen(state: State, config: PackageConfig) -> list[Action]:
    """Only the repositories know the newest version, and which of the older tools it replaces."""
    if packages.settled(state, config):
        return [HOLDS]
    is_known = config.version != LATEST or not packages.installed_version(state)
    replaced = (Action(REMOVE, name, certain=False) for name in SUPERSEDED if name in state.platform.packages)
    return [Action(INSTALL, TOOLKIT, config.version, certain=is_known), *replaced]


def done(before: Platform, after: Platform) -> list[Action]:
    def versions(platform: Platform) -> list[str]:
        found = (platform.packages.get(name) for name in TOOLKIT_PACKAGES)
        return [each.version if each and each.complete else "" for each in found]

    if versions(before) == versions(after):
        return [HOLDS]
    replaced = (Action(REMOVE, name) for name in SUPERSEDED if name in before.packages and name not in after.packages)
    return [Action(INSTALL, TOOLKIT, versions(after)[0].partition("-")[0]), *replaced]


def of_engine(
    engine: Engine, files: Mapping[str, bytes | None], outcome: Mapping[str, Any], awaits_drain: bool
) -> list[Action]:
    listed = [Action(DELETE if data is None else WRITE, path) for path, data in files.items()]
    work = "; ".join(outcome["work"])
    if outcome["restarted"]:
        listed.append(Action(RESTART, engine.unit, work and f"despite {work}"))
    elif outcome["restart_due"] and work and awaits_drain:
        listed.append(Action(RESTART, engine.unit, "if the drain leaves it idle", certain=False))
    elif outcome["restart_due"]:
        listed.append(Action(RESTART_DUE, engine.unit, work and f"put off for {work}"))
    return listed
