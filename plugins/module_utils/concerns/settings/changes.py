"""Holds each setting against the rules and against what its GPU offers, and keeps track of those that are ours."""

from __future__ import annotations

from dataclasses import replace
from typing import Iterable, Sequence

from ...base.actions import CHANGE, Action
from ...base.errors import NodeError
from ...base.frozen import frozen
from ...node_state import State
from ...system.gpus import gpu_choice, readings
from ...system.gpus.numbering import gpu_range
from ...system.gpus.state import SmiGpu
from ...system.stored_config.catalog import SETTINGS
from . import catalog, config
from .catalog import APPLICATION, COMPUTE, DEFAULT, ECC, LOCKED, LOCKS, MAX, MIN, OFF, ON, POWER
from .state import Tuned, Tuning

NOT_SUPPORTED = "nvidia-smi answers that it is not supported"
NOT_REPORTED = "not reported"
# The elements whose absence rules a setting out.
ELEMENTS = {POWER: "max_power_limit", ECC: "pending_ecc"}


@frozen
class Target:
    """One setting of one GPU, as it is and as it should be."""

    gpu: SmiGpu
    setting: str
    found: str
    wanted: str
    is_default: bool = False
    unsupported: str = ""
    index: int = 0  # the GPU's

    @property
    def differs(self) -> bool:
        return not self.unsupported and self.found != self.wanted

    @property
    def arguments(self) -> tuple[str, ...]:
        if self.is_default and self.setting in catalog.RESETS:
            return (catalog.RESETS[self.setting],)
        return catalog.OPTIONS[self.setting], {ON: "1", OFF: "0"}.get(self.wanted, self.wanted.upper())


def _lock(state: State, gpu: SmiGpu, setting: str) -> str:
    """The lock last sent in this boot, unless the clock runs above it. Below it, the GPU may just be throttling."""
    sent = state.tuned.locks.get(gpu.uuid, {}).get(setting, DEFAULT)
    running = (gpu.tuning.graphics_mhz if setting == LOCKED else gpu.tuning.memory_mhz) or 0
    return f"lost (the clock is {running})" if sent != DEFAULT and running > int(sent.split(",")[1]) else sent


def found(state: State, gpu: SmiGpu, setting: str) -> str:
    if setting in LOCKS:
        return _lock(state, gpu, setting)
    return {
        POWER: NOT_REPORTED if gpu.tuning.power_limit is None else f"{gpu.tuning.power_limit:g}",
        APPLICATION: gpu.tuning.application_clocks,
        COMPUTE: gpu.compute_mode.lower(),
        ECC: ON if gpu.tuning.pending_ecc else OFF,
    }[setting]


def _has_power_limit(tuning: Tuning, value: str) -> bool:
    # A GPU with a range has a limit, also where the report does not show it.
    return None not in (tuning.power_min, tuning.power_max) and (value != DEFAULT or tuning.power_default is not None)


def _may_take_lock(tuning: Tuning, value: str, now: str) -> bool:
    # Without a list of clocks, numbers can still be tried, and a lock that was sent can be lifted.
    if value == DEFAULT:
        return bool(tuning.offered) or now != DEFAULT
    return bool(tuning.offered) or not {MIN, MAX}.intersection(value.split(","))


def _why_unsupported(gpu: SmiGpu, setting: str, value: str, now: str) -> str:
    """Why the GPU's report rules the setting out. Of locks, only an attempt tells all."""
    tuning = gpu.tuning
    if setting == APPLICATION and tuning.application_removed:
        return f"this driver has dropped them; use {LOCKED}"
    if setting == COMPUTE and gpu.mig and value != DEFAULT:
        return "the GPU is in MIG mode"
    reported = {
        POWER: _has_power_limit(tuning, value),
        APPLICATION: tuning.application_clocks and tuning.offered,
        COMPUTE: gpu.compute_mode,
        ECC: tuning.pending_ecc is not None,
    }
    return "" if reported.get(setting, _may_take_lock(tuning, value, now)) else "nvidia-smi reports N/A"


def _power(tuning: Tuning, value: str) -> str:
    lowest, highest = tuning.power_min or 0, tuning.power_max or 0
    watts = float({DEFAULT: tuning.power_default or 0, MIN: lowest, MAX: highest}.get(value, value))
    if not lowest <= watts <= highest:
        raise NodeError(f"takes {lowest:g} to {highest:g} W")
    return f"{watts:g}"


def _clock(kind: str, offered: Sequence[int], value: str) -> int:
    clock = int({MIN: min(offered), MAX: max(offered)}.get(value, value))
    if clock not in offered:
        nearest = sorted(sorted(set(offered), key=lambda each: abs(each - clock))[:2])
        raise NodeError(f"has no {kind} clock of {clock} MHz (nearest: {' and '.join(map(str, nearest))})")
    return clock


def _clocks(tuning: Tuning, setting: str, value: str) -> str:
    offered = {int(memory): list(map(int, each.split())) for memory, each in tuning.offered.items()}
    first, __, second = value.partition(",")
    if setting == APPLICATION:
        memory = _clock("memory", list(offered), first)
        return f"{memory},{_clock('graphics', offered[memory], second)}"
    graphics = [clock for each in offered.values() for clock in each]
    kind, clocks = ("graphics", graphics) if setting == LOCKED else ("memory", list(offered))
    return f"{_clock(kind, clocks, first)},{_clock(kind, clocks, second)}"


def _resolved(gpu: SmiGpu, setting: str, value: str) -> str:
    """The value with numbers for min and max, and for a default that the GPU reports."""
    try:
        if setting == POWER:
            return _power(gpu.tuning, value)
        if setting == APPLICATION and value == DEFAULT:
            return gpu.tuning.application_default
        if setting in (ECC, COMPUTE) or value == DEFAULT or not gpu.tuning.offered:
            return value
        return _clocks(gpu.tuning, setting, value)
    except NodeError as error:
        hint = " The memory clock comes first." if setting == APPLICATION else ""
        raise NodeError(f"{setting} is {value}, but GPU {gpu.address} ({gpu.name}) {error}.{hint}") from None


def wanted(state: State, rules: Sequence[config.Rule]) -> dict[str, dict[str, str]]:
    """Merges the rules into address -> setting -> value."""
    merged: dict[str, dict[str, str]] = {gpu.address: {} for gpu in state.smi.gpus}
    for rule in rules:
        for gpu in gpu_choice.chosen(state, rule["gpus"]):
            merged[gpu.address].update({name: rule[name] for name in catalog.OPTIONS if name in rule})
    for address, each in merged.items():
        config.refuse_conflict(f"GPU {address}", each)
    return merged


def _target(state: State, gpu: SmiGpu, setting: str, value: str) -> Target:
    if setting in ELEMENTS:
        readings.require(state, gpu, ELEMENTS[setting], setting)
    now, is_default = found(state, gpu, setting), value == DEFAULT
    if reason := _why_unsupported(gpu, setting, value, now):  # a GPU that has no ECC has it off
        return Target(gpu, setting, now, value, is_default or value == OFF, reason)
    if setting == ECC and is_default:  # nvidia-smi does not know the factory's
        value = state.tuned.ecc_before.get(gpu.uuid, now)
    declined = NOT_SUPPORTED if setting in state.tuned.declined.get(gpu.uuid, ()) else ""
    return Target(gpu, setting, now, _resolved(gpu, setting, value), is_default, declined)


def targets(state: State, rules: Sequence[config.Rule], exclusive: bool = False) -> list[Target]:
    """The settings to have, or a refusal. With `exclusive`, those of ours that no rule names go back to default."""
    by_address, listed = wanted(state, rules), []
    for index, gpu in enumerate(state.smi.gpus):
        ours = list(state.tuned.owned.get(gpu.uuid, ()))
        if gpu.uuid in state.tuned.ecc_before:
            ours.append(ECC)
        values = {**dict.fromkeys(ours if exclusive else (), DEFAULT), **by_address[gpu.address]}
        listed += [
            replace(_target(state, gpu, name, values[name]), index=index) for name in catalog.OPTIONS if name in values
        ]
    # Defaults first, so that no lock and no application clocks are ever in force together.
    return sorted(listed, key=lambda each: not each.is_default)


def calls(listed: Iterable[Target]) -> list[list[Target]]:
    """One group for each call of nvidia-smi. Locks are sent every time, since a reset of the GPU drops them unseen."""
    groups: dict[tuple[str, ...], list[Target]] = {}
    for each in listed:
        if each.unsupported in ("", NOT_SUPPORTED) and (each.found != each.wanted or each.setting in LOCKS):
            groups.setdefault((each.gpu.name, *each.arguments), []).append(each)
    return list(groups.values())


def claimed(tuned: Tuned, listed: Sequence[Target], exclusive: bool) -> Tuned:
    """The record to write before any change, so that a run cut short still knows what to give back."""
    owned, before = dict(tuned.owned), dict(tuned.ecc_before)
    for each in listed:
        if not exclusive or each.is_default or each.unsupported:
            continue
        if each.setting == ECC:
            before.setdefault(each.gpu.uuid, each.found)
        else:
            owned[each.gpu.uuid] = tuple(sorted({*owned.get(each.gpu.uuid, ()), each.setting}))
    return replace(tuned, owned=owned, ecc_before=before, ecc_due=tuned.ecc_due or bool(pending(listed)))


def settled(tuned: Tuned, listed: Sequence[Target], exclusive: bool) -> Tuned:
    """The record once the targets are met. An exclusive plan has the whole truth, so nothing older is kept."""
    locks = {uuid: dict(each) for uuid, each in tuned.locks.items()}
    declined = {uuid: set(each) for uuid, each in tuned.declined.items() if not exclusive}
    for each in listed:
        locks.setdefault(each.gpu.uuid, {}).pop(each.setting, None)
        declined.setdefault(each.gpu.uuid, set()).discard(each.setting)
        if each.unsupported == NOT_SUPPORTED and not each.is_default:
            declined[each.gpu.uuid].add(each.setting)
        elif each.setting in LOCKS and not each.is_default and not each.unsupported:
            locks[each.gpu.uuid][each.setting] = each.wanted
    if exclusive:
        kept = {each.gpu.uuid for each in listed if each.setting == ECC and not each.is_default}
        before = {uuid: each for uuid, each in tuned.ecc_before.items() if uuid in kept}
        tuned = claimed(replace(tuned, owned={}, ecc_before=before), listed, exclusive)
    return replace(
        tuned,
        locks={uuid: each for uuid, each in locks.items() if each},
        declined={uuid: tuple(sorted(each)) for uuid, each in declined.items() if each},
    )


def pending(listed: Iterable[Target]) -> list[SmiGpu]:
    """The GPUs whose wanted ECC mode is not the one that they run in."""
    modes = (each for each in listed if each.setting == ECC and not each.unsupported)
    return [each.gpu for each in modes if each.gpu.tuning.ecc != (each.wanted == ON)]


def ecc_changing(state: State) -> list[SmiGpu]:
    return [gpu for gpu in state.smi.gpus if gpu.tuning.pending_ecc not in (None, gpu.tuning.ecc)]


def reboot_reasons(gpus: Sequence[SmiGpu]) -> list[str]:
    return [f"a change of ECC mode is pending on {', '.join(gpu.address for gpu in gpus)}"] if gpus else []


def actions(listed: Iterable[Target]) -> list[Action]:
    """One for each change, with the GPUs that get it."""
    groups: dict[tuple[str, str, str], list[int]] = {}
    for each in listed:
        if each.differs:
            groups.setdefault((each.setting, each.found, each.wanted), []).append(each.index)
    return [
        Action(CHANGE, f"{name} of {gpu_range(indexes)} from {old} to {new}{' W' if name == POWER else ''}")
        for (name, old, new), indexes in groups.items()
    ]


def restore_actions(state: State) -> list[Action]:
    """What the unit does with the stored config."""
    try:
        return actions(targets(state, config.rules(state.stored_config(SETTINGS)), exclusive=True))
    except NodeError:  # of a config that does not fit, nothing is set
        return []


def unsupported(listed: Iterable[Target]) -> list[str]:
    """One line for each setting and model. What a GPU does not have is at its default."""
    groups: dict[tuple[str, str, str], list[str]] = {}
    for each in listed:
        if each.unsupported and not each.is_default:
            groups.setdefault((each.setting, each.gpu.name, each.unsupported), []).append(each.gpu.address)
    return [f"{name} is not set on {', '.join(at)} ({model}): {why}" for (name, model, why), at in groups.items()]
