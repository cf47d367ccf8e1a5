"""The GPUs on the bus, with the indexes by which the concerns name them."""

from __future__ import annotations

from ...base.shown import Description
from ...node_state import State
from ...system.gpus import listing
from ...system.gpus.catalog import gpus

NAME, LABEL = "gpus", "GPUs"


def describe(state: State) -> Description:
    facts = [
        {"index": index, "address": gpu.address, "name": gpu.name, "uuid": gpu.uuid or None}
        for index, gpu in enumerate(state.smi.gpus)
    ]
    lines = listing.folded({index: gpu.name or gpu.address for index, gpu in enumerate(state.smi.gpus)})
    listed = {gpu.address for gpu in state.smi.gpus}
    others = {each.address: gpus.label(each.device_id) for each in state.gpus if each.address not in listed}
    facts += [{"index": None, "address": address, "name": name, "uuid": None} for address, name in others.items()]
    for name in dict.fromkeys(others.values()):
        lines.append(f"{list(others.values()).count(name)} x {name} on the bus, not listed by nvidia-smi")
    return Description(lines or ["none"], facts)
