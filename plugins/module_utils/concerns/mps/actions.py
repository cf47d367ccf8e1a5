"""A change of MPS for a run's list."""

from __future__ import annotations

from typing import Sequence

from ...base.actions import CHANGE, START, Action
from ...base.errors import NodeError
from ...node_state import State
from ...system.gpus.catalog.daemons import MPS_UNIT
from ...system.gpus.numbering import gpu_range
from ...system.gpus.state import SmiGpu
from . import catalog, rules
from .config import stored_config
from .state import Limits


def of_change(state: State, gpus: Sequence[SmiGpu], limits: Limits) -> Action:
    """MPS as it is afterwards, since the modes that the GPUs have before depend on whether its daemon was stopped."""
    indexes = {gpu.uuid: index for index, gpu in enumerate(state.smi.gpus)}
    exclusive = [*rules.to_make_exclusive(state, gpus), *(gpu for gpu in gpus if gpu.compute_mode == catalog.EXCLUSIVE)]
    sizes = " or ".join(map(str, sorted(set(limits.pinned_memory_mib.values()))))
    details = (
        exclusive and "exclusive compute mode",
        f"{limits.active_thread_percentage:g}% of the threads",
        sizes and f"{sizes} MiB of pinned memory",
    )
    served = gpu_range(indexes[gpu.uuid] for gpu in gpus)
    return Action(CHANGE, f"MPS to serve {served}", ", ".join(each for each in details if each))


def of_restore(state: State) -> list[Action]:
    """What the unit does with the stored config."""
    try:
        config = stored_config(state)
        gpus = rules.served(state, config)
        return [Action(START, MPS_UNIT), of_change(state, gpus, rules.declared(state, gpus, config))]
    except NodeError:  # the unit fails, and the doctor says why
        return []
