"""Changes the GPUs' settings, for the module and for the boot alike."""

from __future__ import annotations

import json
from dataclasses import asdict, replace
from typing import Any, Sequence

from ...base.errors import NodeError
from ...base.host import Host
from ...node_state import State
from ...system.gpus.apply import gpus
from ...system.gpus.probe import hardware, smi
from ...system.steps.apply import files
from ...system.stored_config.catalog import SCHEMA, SETTINGS
from ...system.stored_config.probe import read_stored
from . import changes, config, probe
from .catalog import ECC_RECORD, LOCKS, RECORD
from .state import Tuned

NOT_AVAILABLE = 3


def _save(host: Host, tuned: Tuned) -> None:
    def entry(path: str, content: dict[str, Any]) -> files.Entry:
        text = json.dumps({"schema": SCHEMA, **content}, sort_keys=True)
        return files.Entry(path, text.encode() if any(content.values()) else None)

    record = asdict(tuned)
    kept = {"ecc_before": record.pop("ecc_before")}
    files.converge(host, [entry(ECC_RECORD, kept), entry(RECORD, record)], check_mode=False)


def _send(host: Host, state: State, group: Sequence[changes.Target]) -> list[changes.Target]:
    """Sets one value on a group of GPUs. For a setting that is not supported, nvidia-smi warns and exits with 0."""
    arguments = ("-i", ",".join(each.gpu.address for each in group), *group[0].arguments)
    result = smi.call(host, state.driver, arguments)
    if result.rc not in (0, NOT_AVAILABLE, smi.CORRUPT_INFOROM):
        raise NodeError(f"`nvidia-smi {' '.join(arguments)}` failed: {result.complaint}")
    refusals = " ".join(line for line in (result.out + result.err).lower().splitlines() if "not supported" in line)
    named = [each for each in group if each.gpu.address in refusals]
    declined = named or (group if refusals or result.rc == NOT_AVAILABLE else [])
    return [replace(each, unsupported=changes.NOT_SUPPORTED if each in declined else "") for each in group]


def _read_back(state: State, listed: Sequence[changes.Target]) -> None:
    now = {gpu.address: gpu for gpu in state.smi.gpus}
    for each in listed:
        gpu = now.get(each.gpu.address)
        found = changes.found(state, gpu, each.setting) if gpu else changes.NOT_REPORTED
        if found != each.wanted:
            hint = " Without nvidia-persistenced, the driver forgets settings." if each.gpu.persistence is False else ""
            raise NodeError(f"{each.setting} of GPU {each.gpu.address} was set to {each.wanted}, and is {found}.{hint}")


def _require_no_harm(host: Host, state: State, listed: Sequence[changes.Target]) -> None:
    from ...system.processes.probe import processes
    from . import harm  # here, to spare a boot

    if any(map(harm.is_harmful, listed)):
        harm.require_none(replace(state, gpu_holders=processes.holders(host)), listed)


def converge(
    host: Host,
    rules: Sequence[config.Rule],
    exclusive: bool,
    driver_root: str | None = None,
    check_mode: bool = False,
    interrupt_jobs: bool = False,
) -> list[changes.Target]:
    state = replace(gpus.gather_facts(host, driver_root), tuned=probe.probe(host))
    listed = changes.targets(state, rules, exclusive)
    if not interrupt_jobs:
        _require_no_harm(host, state, listed)
    if check_mode:
        return listed
    tuned = changes.claimed(state.tuned, listed, exclusive)
    _save(host, tuned)
    sent = {
        (each.gpu.uuid, each.setting): each for group in changes.calls(listed) for each in _send(host, state, group)
    }
    listed = [sent.get((each.gpu.uuid, each.setting), each) for each in listed]
    if readable := [each for each in listed if each.differs and each.setting not in LOCKS]:
        _read_back(hardware.with_smi(host, state), readable)
    _save(host, changes.settled(tuned, listed, exclusive))
    return listed


def is_in_effect(host: Host, state: State) -> bool:
    """Whether `converge` would send nothing, warn of nothing and leave its record as it is, for the stored config."""
    listed = changes.targets(state, config.rules(state.stored_config(SETTINGS)), exclusive=True)
    record = changes.settled(changes.claimed(state.tuned, listed, exclusive=True), listed, exclusive=True)
    return not changes.calls(listed) and not changes.unsupported(listed) and record == state.tuned


def restore(host: Host) -> list[changes.Target]:
    """Applies the stored config, if there is one: at boot, and after a reset of a GPU."""
    rules = config.rules(read_stored(host, SETTINGS))
    return converge(host, rules, exclusive=True, interrupt_jobs=True) if rules else []
