"""A node's GPUs against those that its own files say it has had."""

import shlex

from ...base.errors import NodeError
from ...base.layout import GPU_RECORD
from ...node_state import State
from .catalog.gpus import least_gpus


def if_intended(state: State) -> str:
    """How to declare that the node is meant to have fewer GPUs."""
    source = state.census.source
    remedy = f"run `rm {GPU_RECORD}`" if source == GPU_RECORD else f"take them out of {shlex.quote(source)}"
    return f"If they were taken away on purpose, as when an instance is resized, {remedy} and provision again."


def require_none_lost(state: State) -> None:
    """Refuses a node that has lost all its GPUs, which would otherwise be skipped as one that never had any."""
    if state.gpus:
        return
    census, built_with = state.census, least_gpus(state.census.machine_type)
    remedy = "Drain it and power-cycle it; in a cloud, stop and start the instance."
    if built_with:
        raise NodeError(f"No NVIDIA GPU is on the PCI bus, and a {census.machine_type} has {built_with}. {remedy}")
    if census.expected:
        raise NodeError(
            f"No NVIDIA GPU is on the PCI bus, and {census.source} says that this node had {census.expected}. "
            f"{remedy} {if_intended(state)}"
        )
