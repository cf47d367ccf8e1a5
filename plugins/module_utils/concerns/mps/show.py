"""MPS for `gpunode show`. Another party's daemon is named and not asked."""

from __future__ import annotations

from typing import Any

from ...base.errors import NodeError
from ...base.shown import Adoption, Description
from ...node_state import State
from ...system.gpus import listing
from ...system.stored_config.catalog import MPS
from . import rules
from .config import PREFIX, MpsConfig, stored_config
from .summary import summary_line


def describe(state: State) -> Description:
    found = state.mps
    session, limits = (found.session, found.limits) if found.runs else (None, None)
    served = [
        {"index": index, "pinned_memory_mib": limits.pinned_memory_mib.get(gpu.uuid) if limits else None}
        for index, gpu in enumerate(state.smi.gpus)
        if session and gpu.uuid in session.gpus
    ]
    facts = {
        "set_up": MPS in state.parts,
        "running": found.runs,
        "gpus": served,
        "active_thread_percentage": limits.active_thread_percentage if limits else None,
        "pipe_directory": session.pipe_directory if session else None,
        "other_daemons": found.others,
    }
    unseen = f"its limits. {found.complaint}".strip() if found.runs and not limits else ""
    return Description([summary_line(state) or "off"], facts, unseen)


def _variables(config: MpsConfig) -> dict[str, Any]:
    found = {
        "enabled": True,
        "gpus": list(config.gpus),
        "active_thread_percentage": config.active_thread_percentage,
        "pinned_memory_limit": {gpus: f"{mib}M" if mib else "none" for gpus, mib in config.pinned_memory_mib.items()},
        "pipe_directory": config.pipe_directory,
    }
    return {PREFIX + name: value for name, value in found.items()}


def adopt(state: State) -> Adoption:
    found = state.mps
    if found.others:
        said = (
            f"Another party runs MPS here: {'; '.join(found.others)}. The role cannot adopt that daemon, and refuses "
            f"{PREFIX}enabled: true beside it. Without that variable, the daemon is left alone."
        )
        return Adoption({}, [said])
    if MPS not in state.parts:
        return Adoption({})
    config = stored_config(state)
    listing.reported(state)
    try:
        wanted = rules.declared(state, rules.served(state, config), config)
    except NodeError as error:
        return Adoption(_variables(config), [f"provision will refuse these, which the node has stored: {error}"])
    if not found.runs:
        return Adoption(_variables(config), ["The daemon does not run, and provision will start it."])
    drift = "; ".join(rules.differences(found.limits, wanted)) if found.limits else ""
    return Adoption(_variables(config), [f"provision will put these stored limits back: {drift}."] if drift else [])
