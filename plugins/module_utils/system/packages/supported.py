"""The supported system that a node runs."""

from ...base.errors import NodeError
from ...node_state import State
from .catalog.platforms import SYSTEMS, System, find


def system_of(state: State) -> System:
    system = find(state.platform.id, state.platform.version)
    if not system:
        name = state.platform.name or "A system without /etc/os-release"
        versions = {one.id: [each.version for each in SYSTEMS if each.id == one.id] for one in SYSTEMS}
        supported = "; ".join(f"{system_id} {', '.join(listed)}" for system_id, listed in versions.items())
        raise NodeError(f"{name} is not supported. Use one of: {supported}.")
    return system


def uses_dnf(state: State) -> bool:
    system = find(state.platform.id, state.platform.version)
    return system is not None and system.package_manager == "dnf"
