"""Slurm's gres.conf in one line, with the Gres= that slurm.conf must have for it."""

from __future__ import annotations

import re

from ...base.unreadable import is_recorded
from ...node_state import State
from ...system.stored_config.catalog import GRES
from . import catalog


def _file(state: State) -> str:
    if not state.gres:
        return "gres.conf is written at boot"
    file = state.gres.file
    if file.ownership != catalog.OURS:
        return f"{file.path} {'is missing' if file.ownership == catalog.ABSENT else 'was changed by someone else'}"
    gres = re.search(r"^# (Gres=\S+)", file.text, re.MULTILINE)
    return gres[1] if gres else f"{file.path} lists no GPU"


def summary_line(state: State) -> str:
    slurmd = state.slurmd if is_recorded(state.gaps, "slurmd") else None
    parts = (
        _file(state) if GRES in state.parts else "",
        "gres.conf is newer than slurmd" if slurmd and slurmd.newer_files else "",
    )
    return "; ".join(filter(None, parts))
