"""The role's plan: its unit, the layout for the module, and the wish to store once the GPUs have taken it."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Iterable, Sequence

from ...catalog import gpus, mig, parts
from ...errors import NodeError
from ...state.hardware import Smi, SmiGpu
from ...state.mig import Board, Entry
from ...state.node import State
from .. import gpu_choice, jobs, values
from .. import parts as part_files
from . import change, layout, outlook

NOTHING: dict[str, Any] = {"files": [], "wish": [], "layout": [], "rehearse": False, "absent": False, "notes": []}


def stored(state: State) -> list[Entry]:
    part = state.parts.get(parts.MIG)
    if part and part.error:
        raise NodeError(part.error)
    return layout.entries(parts.wish_path(parts.MIG), part.wish.get("layout", []) if part else [])


def earlier(state: State) -> list[Entry]:
    try:
        return stored(state)
    except NodeError:  # the doctor reports it, and the role replaces it
        return []


def left_empty(state: State) -> list[str]:
    """The GPUs that are declared to have MIG on and no device, for a scheduler that makes its own."""
    chosen = layout.assigned(state, earlier(state), strict=False)
    return [address for address, entry in chosen.items() if entry.enabled and not entry.devices]


def from_the_bus(state: State, selectors: Iterable[str]) -> State | None:
    """With no driver, the PCI bus shows enough of the best-known GPUs, unless UUIDs or product names choose them."""
    if any(name[0].isupper() and name not in gpus.MODELS for name in selectors):
        return None
    modes = dict.fromkeys(mig.SMALLEST_GB, False)
    found = (SmiGpu(each.address, each.name, mig=modes.get(each.device_id)) for each in state.own_gpus)
    return replace(state, smi=Smi(gpus=tuple(found)))


def _fit_without_driver(state: State, wanted: Sequence[Entry]) -> None:
    seen = from_the_bus(state, (name for entry in wanted for name in entry.gpus))
    if seen:
        chosen = layout.assigned(seen, wanted, strict=False)
        boards = (Board(gpu, index, seen.own_gpus[index].device_id) for index, gpu in enumerate(seen.smi.gpus))
        change.placed([each for each in boards if each.gpu.address in chosen], chosen)


def _absent(state: State, image: bool) -> dict[str, Any]:
    """The wish outlasts the unit, so that a run which is cut short leaves the next one the GPUs to give back."""
    *unit, wish = part_files.no_files(state, parts.MIG)
    answers = state.smi.status == "ok" and not image
    ours = [replace(each, enabled=False, devices={}) for each in earlier(state) if each.enabled]
    # Another manager keeps the GPUs as they are.
    off = [] if state.mig_managers else _released(state, []) if answers else ours
    return {
        **NOTHING,
        "files": unit,
        "wish": [wish],
        "layout": layout.as_data(off),
        "rehearse": answers and bool(off),
        "absent": True,
    }


def _released(state: State, wanted: Sequence[Entry]) -> list[Entry]:
    """MIG goes off on the GPUs that the stored layout cut and this one no longer chooses."""
    kept = layout.assigned(state, wanted, strict=False)
    before = layout.assigned(state, earlier(state), strict=False)
    dropped = tuple(address for address, entry in before.items() if entry.enabled and address not in kept)
    return [Entry(dropped, enabled=False)] if dropped else []


def _require_no_jobs(state: State, entries: Sequence[Entry]) -> None:
    """Also of a job that has only opened its GPU so far, which nvidia-smi does not list."""
    busy = [gpu for gpu, __ in outlook.differing(state, entries) if jobs.on_gpus(state, [gpu])]
    addresses = ", ".join(gpu.address for gpu in busy)
    jobs.require_none(jobs.on_gpus(state, busy), f"The MIG layout of GPU {addresses} would change")


def plan(state: State, wishes: dict[str, Any]) -> dict[str, Any]:
    planned = _plan(state, wishes)
    if not wishes["image"] and not wishes["interrupt_jobs"]:
        entries = layout.entries("nvidia_mig_layout", planned["layout"])
        # A unit that is down is started, and restores the stored layout.
        restores = not planned["files"] and state.systemd.active.get(parts.unit(parts.MIG)) != "active"
        _require_no_jobs(state, earlier(state) if restores else entries)
    return planned


def _plan(state: State, wishes: dict[str, Any]) -> dict[str, Any]:
    enabled, image = values.switch("nvidia_mig_enabled", wishes["nvidia_mig_enabled"]), wishes["image"]
    if enabled is False:
        return _absent(state, image) if parts.MIG in state.parts else NOTHING
    wanted = layout.entries("nvidia_mig_layout", wishes["nvidia_mig_layout"] or [])
    if not wanted:
        if enabled:
            raise NodeError(
                "nvidia_mig_enabled is true, but neither nvidia_mig_layout nor nvidia_mig_parted_file is set."
            )
        return NOTHING
    if state.mig_managers:
        raise NodeError(change.rivalry(state.mig_managers))
    answers = state.smi.status == "ok" and not image
    chosen = layout.assigned(state, wanted) if answers else {}
    if not answers and not image:
        _fit_without_driver(state, wanted)
    is_new = wanted != earlier(state)
    differs = any(layout.difference(gpu, chosen[gpu.address]) for gpu in gpu_choice.matching(state, list(chosen)))
    return {
        **NOTHING,
        "files": part_files.unit_files(state, wishes["consumers"], parts.MIG, mig.BOOT_TIMEOUT),
        "wish": [part_files.stored(parts.MIG, {"layout": layout.as_data(wanted)})] * is_new,
        "layout": layout.as_data(_released(state, wanted) + wanted),
        "rehearse": answers and (is_new or differs),
        "notes": ["The MIG layout chooses no GPU here that has MIG."] * (answers and not chosen),
    }
