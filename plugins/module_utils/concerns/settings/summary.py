"""The GPUs' settings in one line: those that are declared, and those that are not at their default."""

from __future__ import annotations

from typing import Mapping

from ...base.errors import NodeError
from ...node_state import State
from ...system.gpus import gpu_choice
from ...system.gpus.listing import folded
from ...system.gpus.state import SmiGpu
from ...system.stored_config.catalog import SETTINGS
from . import catalog, config
from .catalog import APPLICATION, COMPUTE, DEFAULT, ECC, LOCKS, OFF, ON, POWER


def stored_rules(state: State) -> list[config.Rule]:
    try:
        return config.rules(state.stored_config(SETTINGS))
    except NodeError:  # the doctor reports it
        return []


def declared(state: State, gpu: SmiGpu) -> set[str]:
    """The settings that the stored rules name for the GPU."""
    rules = (rule for rule in stored_rules(state) if gpu in gpu_choice.matching(state, rule["gpus"]))
    return {name for rule in rules for name in catalog.OPTIONS if name in rule}


def present(state: State, gpu: SmiGpu) -> dict[str, str]:
    """The settings that the GPU reports, and the locks that we sent it in this boot, spelt as in a rule."""
    tuning, sent = gpu.tuning, state.tuned.locks.get(gpu.uuid, {})
    found = {
        POWER: "" if tuning.power_limit is None else f"{tuning.power_limit:g}",
        APPLICATION: tuning.application_clocks,
        **{name: sent.get(name, "") for name in LOCKS},
        COMPUTE: gpu.compute_mode.lower(),
        ECC: {True: ON, False: OFF, None: ""}[tuning.ecc],
    }
    return {name: value for name, value in found.items() if value}


def off_default(state: State, gpu: SmiGpu) -> set[str]:
    """The settings that are known not to be at their default. nvidia-smi knows no default for ECC."""
    tuning, session = gpu.tuning, state.mps.session
    by_mps = session and gpu.uuid in session.former_modes
    differs = {
        POWER: tuning.power_default not in (None, tuning.power_limit),
        APPLICATION: tuning.application_default not in ("", tuning.application_clocks),
        COMPUTE: gpu.compute_mode.lower() != DEFAULT and not by_mps,
        ECC: False,
    }
    return {name for name in present(state, gpu) if differs.get(name, True)}


def _phrase(name: str, value: str) -> str:
    unit = (" W" if name == POWER else " MHz") if value[:1].isdigit() else ""
    return f"{'ECC' if name == ECC else name.replace('_', ' ')} {value}{unit}"


def in_words(settings: Mapping[str, str]) -> str:
    return ", ".join(_phrase(name, settings[name]) for name in catalog.OPTIONS if name in settings)


def notable(state: State, gpu: SmiGpu) -> dict[str, str]:
    names = declared(state, gpu) | off_default(state, gpu)
    return {name: value for name, value in present(state, gpu).items() if name in names}


def summary_line(state: State) -> str:
    if not state.smi.gpus:
        rules = "; ".join(f"{', '.join(rule['gpus'])}: {in_words(rule)}" for rule in stored_rules(state))
        return rules and f"declared for {rules}"
    lines = folded({index: in_words(notable(state, gpu)) for index, gpu in enumerate(state.smi.gpus)})
    return "; ".join(lines) or ("declared, and all at their defaults" if SETTINGS in state.parts else "")
