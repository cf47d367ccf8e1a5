"""What a layout means for each GPU of a node."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from typing import Iterable, Sequence

from ...base.errors import NodeError
from ...node_state import State
from ...system.gpus import gpu_choice, readings
from ...system.gpus.catalog import gpus
from ...system.gpus.state import MigDevice, Smi, SmiGpu
from . import catalog, names
from .config import earlier_layout
from .state import Entry

# A device's minor numbers are known only once it has been made.
UNKNOWN_MINOR = -1


def _passes(state: State, gpu: SmiGpu, device_filter: Sequence[str]) -> bool:
    on_bus = next((each for each in state.gpus if each.address == gpu.address), None)
    ids = (on_bus.device_id, f"{on_bus.device_id}:{on_bus.subsystem_id}") if on_bus else ()
    return not device_filter or not set(device_filter).isdisjoint(ids)


def assigned(state: State, layout: Sequence[Entry], strict: bool = True) -> dict[str, Entry]:
    """Address -> the last entry that chooses the GPU, for those that have MIG. `strict` refuses what cannot be."""
    found: dict[str, Entry] = {}
    for entry in layout:
        # The indexes beside a filter are those of another kind of node, unless the filter matches.
        choose = gpu_choice.chosen if strict and not entry.device_filter else gpu_choice.matching
        passing = (gpu.address for gpu in choose(state, entry.gpus) if _passes(state, gpu, entry.device_filter))
        found.update(dict.fromkeys(passing, entry))
    for gpu in state.smi.gpus:
        named = found.get(gpu.address)
        if strict and named:
            readings.require(state, gpu, "current_mig", "the MIG mode")
        if strict and gpu.mig is None and named and named.enabled and gpu_choice.ALL not in named.gpus:
            raise NodeError(f"The MIG layout chooses {gpu.address} ({gpu.name}), which has no MIG.")
    return {gpu.address: found[gpu.address] for gpu in state.smi.gpus if gpu.address in found and gpu.mig is not None}


def difference(gpu: SmiGpu, entry: Entry) -> str:
    """How the GPU differs from the entry, if it does. The facts do not show a suffix such as +me."""
    has = Counter(names.without_suffix(each.profile) for each in gpu.mig_devices)
    if gpu.mig == entry.enabled and has == Counter(map(names.without_suffix, Counter(entry.devices).elements())):
        return ""
    return f"has {names.described(gpu.mig, has)}; declared: {names.described(entry.enabled, entry.devices)}"


def differing(state: State, entries: Sequence[Entry]) -> list[tuple[SmiGpu, Entry]]:
    """The GPUs that the layout would change, as far as the facts tell."""
    chosen = assigned(state, entries, strict=False)
    pairs = ((gpu, chosen[gpu.address]) for gpu in state.smi.gpus if gpu.address in chosen)
    return [(gpu, entry) for gpu, entry in pairs if difference(gpu, entry)]


def _cut(gpu: SmiGpu, entry: Entry) -> SmiGpu:
    profiles = sorted(Counter(entry.devices).elements(), reverse=True)
    devices = tuple(
        MigDevice(index, index, 0, None, names.without_suffix(profile), "", UNKNOWN_MINOR, UNKNOWN_MINOR)
        for index, profile in enumerate(profiles)
    )
    return replace(gpu, mig=entry.enabled, mig_devices=devices)


def gpus_after(state: State, entries: Sequence[Entry]) -> list[SmiGpu]:
    """The GPUs as the layout would leave them, for check mode."""
    cut = {gpu.address: _cut(gpu, entry) for gpu, entry in differing(state, entries)}
    return [cut.get(gpu.address, gpu) for gpu in state.smi.gpus]


def left_empty(state: State) -> list[str]:
    """The GPUs that are declared to have MIG on and no device, for a scheduler that makes its own."""
    chosen = assigned(state, earlier_layout(state), strict=False)
    return [address for address, entry in chosen.items() if entry.enabled and not entry.devices]


def from_the_bus(state: State, selectors: Iterable[str]) -> State | None:
    """The state with the GPUs as the PCI bus shows them, for a node with no driver. None if UUIDs or names choose."""
    if any(name[0].isupper() and name not in gpus.MODELS for name in selectors):
        return None
    modes = dict.fromkeys(catalog.SMALLEST_GB, False)
    found = (SmiGpu(each.address, each.name, mig=modes.get(each.device_id)) for each in state.own_gpus)
    return replace(state, smi=Smi(gpus=tuple(found)))
