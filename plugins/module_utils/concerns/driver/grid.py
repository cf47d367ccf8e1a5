"""Whether a node or an image needs a GRID driver, and whether a given driver will do."""

from __future__ import annotations

import re
from typing import Mapping, Sequence

from ...base.errors import NodeError
from ...base.frozen import frozen
from ...node_state import State
from ...system.gpus.catalog import gpus, grid, machines
from ...system.gpus.catalog.daemons import GRID_PROGRAM
from ...system.gpus.catalog.machines import Machine
from ...system.gpus.state import PciDevice
from ...system.packages.catalog.family import VERSION

TWO_IMAGES = "No one driver serves both: bake two images, each with its own gpunode_target_gpus."


@frozen
class GridNeed:
    subject: str  # the target or the GPU that has the need
    edition: grid.Edition | None  # unknown outside the clouds
    module_type: str
    is_target: bool = False

    @property
    def reason(self) -> str:
        return f"{self.subject} needs {self.edition.title if self.edition else 'a GRID driver'}"

    @property
    def remedy(self) -> str:
        edition = self.edition
        runfile = (
            f"its NVIDIA-Linux-x86_64-VERSION{edition.suffix}.run ({edition.source})"
            if edition
            else "the guest driver that goes with the host's vGPU software"
        )
        return f"Set nvidia_driver_runfile_url to {runfile}, and nvidia_driver_runfile_checksum to its SHA-256."


def is_installed(state: State) -> bool:
    return bool(state.driver.grid_unit) or GRID_PROGRAM in state.driver.programs


def suffix_of(url: str) -> str | None:
    """What follows the version in a runfile's name. None if the file has been renamed."""
    named = re.search(rf"/NVIDIA-Linux-\w+-{VERSION}(-[a-z-]+)?\.run(?:\?|$)", url)
    return (named[1] or "") if named else None


def of_gpu(state: State, gpu: PciDevice) -> GridNeed | None:
    if not grid.is_vgpu(gpu.device_id, gpu.subsystem_id):
        return None
    edition = machines.vgpu_edition(state.census.machine_type)
    return GridNeed(f"A vGPU of an {gpus.label(gpu.device_id)}", edition, grid.VGPU_MODULE_TYPES.get(gpu.device_id, ""))


def _require_served(need: GridNeed, cloud: str, name: str, other: Machine) -> None:
    edition, other_type = need.edition, gpus.needs(other.device_id).module_type
    if other.edition and other.edition != edition:
        raise NodeError(f"{need.reason}, and {name} needs {other.edition.title}. {TWO_IMAGES}")
    if other.cloud not in ("", cloud):
        raise NodeError(f"{need.reason}, which is not licensed for {name} on {other.cloud}. {TWO_IMAGES}")
    if edition and edition.only_for and other.device_id not in edition.only_for:
        raise NodeError(f"{need.reason}, which {cloud} does not offer for {name}. {TWO_IMAGES}")
    if need.module_type and other_type not in ("", need.module_type):
        raise NodeError(
            f"{need.reason} with the {need.module_type} modules, and {name} the {other_type} ones. {TWO_IMAGES}"
        )


def _of_targets(targets: Mapping[str, Machine]) -> list[GridNeed]:
    needs = []
    for name, machine in targets.items():
        if machine.edition:
            needs.append(GridNeed(name, machine.edition, grid.VGPU_MODULE_TYPES.get(machine.device_id, ""), True))
            for other in targets:
                _require_served(needs[-1], machine.cloud, other, targets[other])
    return needs


def needed(state: State, targets: Mapping[str, Machine], found: Sequence[PciDevice]) -> GridNeed | None:
    """The strictest need of the targets and of the GPUs that were found. Refuses targets that no one driver serves."""
    needs = [*_of_targets(targets), *filter(None, (of_gpu(state, gpu) for gpu in found))]
    return min(needs, key=lambda each: not each.module_type, default=None)


def require_runfile(state: State, need: GridNeed, url: str, is_new: bool) -> None:
    """Refuses a runfile that is not the needed one. With no URL, it is NVIDIA's plain one or the one that is there."""
    suffix = suffix_of(url)
    if not url and (is_new or not is_installed(state)):
        raise NodeError(f"{need.reason}, which is not among NVIDIA's public runfiles. {need.remedy}")
    # A node's own DMI data does not tell Azure from another Hyper-V, so only a target rules out another edition.
    is_other = need.is_target and need.edition and suffix not in (None, need.edition.suffix)
    if suffix == "" or is_other:
        raise NodeError(f"{need.reason}, and nvidia_driver_runfile_url names another. {need.remedy}")


def module_type(need: GridNeed, asked_for: str) -> str:
    """The module type that the vGPU needs, if any."""
    if need.module_type and asked_for not in ("auto", need.module_type):
        raise NodeError(
            f"{need.reason} with the {need.module_type} modules. Set nvidia_driver_module_type: {need.module_type}."
        )
    return need.module_type


def objection(state: State, need: GridNeed, installed_type: str) -> str:
    """Why the installed driver will not do; empty if it may."""
    if not is_installed(state):
        return need.reason
    if need.module_type and installed_type not in ("", need.module_type):
        return f"{need.reason} with the {need.module_type} modules"
    return ""
