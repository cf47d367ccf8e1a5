"""Loading the modules and making their device nodes, during a run and at every boot."""

from __future__ import annotations

import posixpath

from ...node_state import State
from ..kernels.catalog.proprietary_modules import RULES, RULES_IN_FORCE
from ..steps.steps import Link, MakeNode, RecordGpus, Run, Step


def is_wanted(state: State) -> bool:
    """Whether there is a GPU, and a driver that is ours to load: under another root, a container loads it."""
    ours_to_load = state.has_module_files or (state.has_driver and state.driver.root == "/")
    return bool(state.own_gpus) and (ours_to_load or bool(state.driver.loaded_version))


def driver_is_usable(state: State) -> bool:
    driver = state.driver
    return "nvidia_uvm" in driver.loaded_modules and driver.library_version in ("", driver.loaded_version)


def held_by_nouveau(state: State) -> bool:
    return any(gpu.driver == "nouveau" for gpu in state.own_gpus)


def free_gpus(state: State) -> list[Step]:
    """Unload nouveau, but only when it is blocked for good, idle, and has a successor."""
    driver = state.driver
    # An NVSwitch keeps nvidia loaded with no GPU, and it takes none that is freed later. That needs a reboot.
    successor = not driver.loaded_version and state.kernels.module_for(state.kernels.running)
    if held_by_nouveau(state) and driver.nouveau_blocked and not driver.nouveau_in_use and successor:
        return [Run(("rmmod", "nouveau"), optional=True)]
    return []


def choose_type(state: State) -> list[Step]:
    """Have modprobe choose the proprietary modules from here on, where the GPUs need them."""
    running = state.kernels.running
    if state.needs_proprietary and state.kernels.second_for(running) and not state.driver.loaded_version:
        return [Link(RULES_IN_FORCE, RULES.format(release=running))]
    return []


def load_modules(state: State) -> list[Step]:
    module, loaded = state.kernels.module_for(state.kernels.running), state.driver.loaded_modules
    # A companion of another version would be refused by the nvidia module that is loaded.
    if not module or held_by_nouveau(state) or state.driver.loaded_version not in ("", module.version):
        return []
    hint = "`dmesg | grep -iE 'nvrm|nvidia'` has the kernel's reason."
    steps: list[Step] = [
        Run(("modprobe", name), hint=hint) for name in ("nvidia", "nvidia-uvm") if name.replace("-", "_") not in loaded
    ]
    if "nvidia-modeset" in module.companions and "nvidia_modeset" not in loaded:
        steps.append(Run(("modprobe", "nvidia-modeset"), optional=True))  # CUDA works without it
    return steps


def make_nodes(state: State) -> list[Step]:
    steps: list[Step] = []
    for node in state.devices:
        made = node.status != "ok" and node.creatable
        if made:
            steps.append(MakeNode(node))
        if (made or node.status == "ok") and not node.linked:
            steps.append(Link(node.link, posixpath.relpath(node.path, "/dev/char")))
    return steps


def record_gpus(state: State) -> list[Step]:
    return [RecordGpus()] if state.census.outdated else []


STAGES = (free_gpus, choose_type, load_modules, make_nodes, record_gpus)
