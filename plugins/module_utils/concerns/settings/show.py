"""The GPUs' settings for `gpunode show`."""

from __future__ import annotations

from typing import Any, Sequence

from ...base.errors import NodeError
from ...base.shown import Adoption, Description
from ...node_state import State
from ...system.gpus import gpu_choice, listing, readings
from ...system.gpus.state import SmiGpu
from ...system.stored_config.catalog import SETTINGS
from . import catalog, changes, config, summary
from .catalog import APPLICATION, COMPUTE, DEFAULT, ECC, LOCKED, LOCKED_MEMORY, LOCKS, OFF, ON, POWER

PREFIX = "nvidia_settings_"
HIDDEN_LOCKS = "nvidia-smi cannot show clocks that were locked by hand"


def _gpus(state: State) -> Sequence[SmiGpu]:
    for gpu in (gpus := listing.reported(state)):
        for setting, element in changes.ELEMENTS.items():
            readings.require(state, gpu, element, setting)
    return gpus


def _facts(state: State, index: int, gpu: SmiGpu) -> dict[str, Any]:
    tuning, present = gpu.tuning, summary.present(state, gpu)
    return {
        "index": index,
        POWER: tuning.power_limit,
        "default_power_limit": tuning.power_default,
        APPLICATION: present.get(APPLICATION),
        "default_application_clocks": tuning.application_default or None,
        LOCKED: present.get(LOCKED),
        LOCKED_MEMORY: present.get(LOCKED_MEMORY),
        COMPUTE: present.get(COMPUTE),
        ECC: tuning.ecc,
        "pending_ecc": tuning.pending_ecc,
    }


def _in_words(state: State, gpu: SmiGpu) -> str:
    pending = f" ({OFF if gpu.tuning.ecc else ON} after a reboot)" if gpu in changes.ecc_changing(state) else ""
    return summary.in_words(summary.present(state, gpu)) + pending or "none reported"


def describe(state: State) -> Description:
    gpus = _gpus(state)
    lines = listing.folded({index: _in_words(state, gpu) for index, gpu in enumerate(gpus)})
    facts = {"gpus": [_facts(state, index, gpu) for index, gpu in enumerate(gpus)]}
    return Description([*lines, HIDDEN_LOCKS] if gpus else ["no GPU"], facts)


def _candidates(state: State, gpu: SmiGpu) -> dict[str, str]:
    """What is not at its default, and what is ours already: a run gives back a setting that is no longer named."""
    present, changed = summary.present(state, gpu), summary.off_default(state, gpu)
    ours = summary.declared(state, gpu).union(state.tuned.owned.get(gpu.uuid, ()))
    found = {name: value for name, value in present.items() if name in changed | ours}
    if APPLICATION in found and APPLICATION not in changed and gpu.tuning.application_default:
        found[APPLICATION] = DEFAULT  # which, unlike the same in numbers, goes with a lock
    if ECC in present and (ECC in ours or gpu.uuid in state.tuned.ecc_before):
        found[ECC] = changes.found(state, gpu, ECC)
    elif (gpu.tuning.ecc, gpu.tuning.pending_ecc) == (False, False):
        found[ECC] = OFF
    return found


def _obstacle(state: State, gpu: SmiGpu, name: str, found: dict[str, str]) -> str:
    """Why the role would refuse or change this setting of the GPU, if it would."""
    if name in LOCKS:
        return ""
    if name == APPLICATION and found[name] != DEFAULT and LOCKED in found:
        return "the role does not combine them with locked clocks"
    try:
        (target,) = changes.targets(state, config.rules({"gpus": gpu.address, name: found[name]}))
    except NodeError:
        return "the role cannot set that value on this GPU"
    return target.unsupported or ("the role would change it" if target.differs else "")


def _variables(state: State, by_index: dict[int, dict[str, Any]]) -> dict[str, Any]:
    """A setting that all GPUs share gets its plain variable. The others go by GPU."""
    shared = {}
    if by_index and listing.selected(state, list(by_index)) == gpu_choice.ALL:
        first = by_index[0]
        shared = {name: value for name, value in first.items() if all(e.get(name) == value for e in by_index.values())}
    rest = {index: {name: each[name] for name in each if name not in shared} for index, each in by_index.items()}
    per_gpu = [{"gpus": listing.selected(state, indexes), **each} for each, indexes in listing.alike(rest) if each]
    # A variable that is left out would keep what an earlier run was told.
    stored = {name: "" for rule in summary.stored_rules(state) for name in catalog.OPTIONS if name in rule}
    cleared = {"gpus": gpu_choice.ALL, **stored, "per_gpu": []} if SETTINGS in state.parts else {}
    variables = {**cleared, **shared, **({"per_gpu": per_gpu} if per_gpu else {})}
    return {PREFIX + name: value for name, value in variables.items()}


def adopt(state: State) -> Adoption:
    by_index, left_out = {}, {}
    for index, gpu in enumerate(_gpus(state)):
        found = _candidates(state, gpu)
        obstacles = {name: why for name in found if (why := _obstacle(state, gpu, name, found))}
        by_index[index] = {n: float(value) if n == POWER else value for n, value in found.items() if n not in obstacles}
        reasons = [f"{summary.in_words({name: found[name]})} ({why})" for name, why in obstacles.items()]
        if gpu in changes.ecc_changing(state) and ECC not in found:
            reasons.append("ECC (a change waits for a reboot)")
        left_out[index] = ", ".join(reasons)
    comments = [f"Left out, {each}." for each in listing.folded(left_out)]
    if by_index:
        comments.append(f"{HIDDEN_LOCKS}. If this node has such, add {PREFIX}{LOCKED} or {PREFIX}{LOCKED_MEMORY}.")
    return Adoption(_variables(state, by_index), comments)
