"""The seal's refusal of a machine that is in service."""

from __future__ import annotations

from ..errors import NodeError
from ..state.workloads import Workloads
from .gpu_work import listed


def require_out_of_service(found: Workloads) -> None:
    signs = []
    if found.gpu_work:
        signs.append(f"Its GPUs are in use by {listed(found.gpu_work)}.")
    if found.containers:
        signs.append(f"Containers are running: {listed(found.containers)}.")
    signs += [f"{scheduler} runs here: {daemon}." for scheduler, daemon in found.schedulers]
    if signs:
        raise NodeError(
            f"This machine is in service, and sealing would delete its identity, SSH keys and logs. {' '.join(signs)} "
            "If it is a builder, stop these and bake again; their units may stay enabled. "
            "For a node of your fleet, run gpunode.core.provision."
        )
