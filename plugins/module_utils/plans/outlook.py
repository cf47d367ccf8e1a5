"""What an activation would stop, replace or reboot once the roles' files are written, which check mode does not do."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from ..catalog import layout, parts
from ..state.node import State
from . import activation, devices
from .mig import layout as mig_layout
from .mig import outlook as mig_outlook
from .mig import plan as mig_plan
from .steps import Terminate

REBOOT_COSTS = "with a reboot, end all jobs, and drop the MIG instances and GPU settings that were made by hand"


@dataclass(frozen=True)
class Planned:
    """What the roles of this run have planned."""

    driver_work: str = ""
    module_options: dict[str, str] | None = None  # module -> its options. None unless nvidia_modules has planned
    daemon_owner: str = ""
    keep_stray: bool = True
    reboot_reasons: list[str] = field(default_factory=list)  # that the optional parts foresee


def reboot_reasons(state: State, planned: Planned, modprobe_config: str) -> list[str]:
    """The reasons for a reboot that the run would add to those that the node has."""
    reasons = list(planned.reboot_reasons)
    if planned.module_options is not None:
        written = {line for line in modprobe_config.splitlines() if line.startswith("options nvidia")}
        wanted = {f"options {module} {words}" for module, words in planned.module_options.items()}
        if written != wanted and "nvidia" in state.driver.loaded_modules:
            reasons.append("the module options would change while the driver is loaded")
        if devices.held_by_nouveau(state) and state.driver.nouveau_in_use and not state.driver.nouveau_blocked:
            reasons.append("nouveau holds a GPU and cannot be unloaded")
    return reasons


def _daemon(state: State, planned: Planned) -> list[str]:
    found = state.persistenced
    if planned.daemon_owner:
        found = replace(found, roles={planned.daemon_owner: layout.OWNER})
    steps = activation.settle_daemon(replace(state, persistenced=found), planned.keep_stray)
    ended = {step.pid for step in steps if isinstance(step, Terminate)}
    return [
        f"end nvidia-persistenced (process {each.pid}, {each.unit or 'no unit'}), and start it in {found.settled_owner}"
        for each in found.host_daemons
        if each.pid in ended
    ]


def _stored_parts(state: State) -> list[str]:
    """A part's unit that is down is started, and puts its stored wish back in force."""
    down = [
        part
        for part in (parts.SETTINGS, parts.MIG, parts.MPS, parts.GRES)
        if parts.unit(part) in state.systemd.own_units and state.systemd.active.get(parts.unit(part)) != "active"
    ]
    lines = [f"start {parts.unit(part)}, which puts {parts.wish_path(part)} into effect" for part in down]
    if parts.MIG in down:
        for gpu, entry in mig_outlook.differing(state, mig_plan.earlier(state)):
            lines.append(f"replace the MIG layout of GPU {gpu.address}, which {mig_layout.difference(gpu, entry)}")
    return lines


def steps(state: State, planned: Planned, reboot_due: bool) -> list[str]:
    """Each completes the sentence "A real run would"."""
    lines, endangered = [], state.systemd.reload_would_break
    if planned.driver_work and state.driver.loaded_version:
        lines.append(f"make a reboot due, if it replaces driver {state.driver.loaded_version}")
    if endangered and not state.systemd.reload_due:
        lines.append(
            f"make a reboot due, if it changes a unit; with gpunode_force_reload it would reload systemd instead, "
            f"which takes the GPUs from {len(endangered)} running container(s)"
        )
    if lines or reboot_due:
        lines.append(REBOOT_COSTS)
    if planned.module_options is not None and devices.held_by_nouveau(state) and not state.driver.nouveau_in_use:
        lines.append("unload nouveau")
    return [*lines, *_daemon(state, planned), *_stored_parts(state)]
