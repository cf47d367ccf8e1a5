"""The own words of a failed unit or a refused module, as evidence for a finding."""

from __future__ import annotations

import shlex

from ...base.layout import DEVICES_SERVICE
from ...base.unreadable import is_recorded
from ...node_state import State
from .catalog import advice_on
from .state import UnitLog

MODULES_LOAD = "systemd-modules-load.service"


def log_of(state: State, unit: str) -> UnitLog:
    """A failed unit's log. Empty for any other unit, and in a bundle from before journals were read."""
    return state.unit_logs.get(unit, UnitLog()) if is_recorded(state.gaps, "unit_logs") else UnitLog()


def _evidence(unit: str, log: UnitLog) -> str:
    if log.line:
        return f"{log.file} says: {log.line}" if log.file else f"{unit} said: {log.line}"
    return f"the journal of {unit} could not be read: {log.unread}" if log.unread else ""


def quoted(state: State, *units: str) -> list[str]:
    """A line of evidence for each of these units that has failed and said why, or whose journal could not be read."""
    return [line for unit in dict.fromkeys(units) if (line := _evidence(unit, log_of(state, unit)))]


def refusal(state: State) -> list[str]:
    """Why a module did not load, in the words of the kernel and of the units that tried."""
    events = state.health.log.events if state.health else ()
    kernel = [f"kernel log: {each.text}" for each in events if each.kind == "refusal"]
    # systemd-modules-load also fails for modules that are not NVIDIA's.
    tried = (unit for unit in (DEVICES_SERVICE, MODULES_LOAD) if "nvidia" in log_of(state, unit).line)
    return [*kernel, *quoted(state, *tried)]


def known_fix(state: State, *units: str) -> str:
    """The cause and its fix, for the first of these units whose error is a known one. Empty if none is."""
    return next(filter(None, (advice_on(unit, log_of(state, unit).line) for unit in units)), "")


def mend_and_restart(state: State, *units: str) -> str:
    """The fix for units that have failed. A restart alone would fail again."""
    journal = f"`journalctl -b -u {shlex.quote(units[0])}`"
    restart = f"then run `systemctl restart {shlex.join(units)}`."
    if any(log_of(state, unit).line for unit in units):
        return known_fix(state, *units) or f"Mend what the log says ({journal} has the rest), {restart}"
    return f"{journal} has the reason. Mend that, {restart}"
