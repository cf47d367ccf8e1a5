"""The steps of an activation that belong to no one concern, and what only a reboot will put into effect."""

from __future__ import annotations

from typing import Collection

from ...base import layout
from ...node_state import State
from ...registry.concerns import CONCERNS, boot_chain, boot_order, restoring_concerns
from ...system.packages.catalog import platforms
from ...system.processes import gpu_work
from ...system.steps.steps import AwaitJobs, Remove, Run, Step, forget, is_up, started
from ...system.systemd.boot_order import BootOrder

INITRAMFS_TIMEOUT = 900
# The longest readiness time-out that gpunode_boot accepts; systemd ends the wait before we do.
READY_TIMEOUT = 9999 + layout.READY_EXTRA + 30


def rebuild_initramfs(state: State, tool: str) -> list[Step]:
    """Renews the copy of modprobe.d in the boot kernel's initramfs. The other kernels are the way back, and stay."""
    if not state.pending.initramfs or not tool:
        return []
    kernel = state.kernels.get(state.kernels.boot)
    directory, __, name = kernel.initramfs.rpartition("/")
    names = {"release": kernel.release, "image": kernel.initramfs, "staged": f"{directory}/.{name}.gpunode-new"}
    commands = platforms.INITRAMFS_TOOLS[tool]
    return [Run(tuple(word.format(**names) for word in command), INITRAMFS_TIMEOUT) for command in commands]


def reload_systemd(state: State, force: bool) -> list[Step]:
    if not state.systemd.reload_due or (state.systemd.reload_would_break and not force):
        return []
    return [Run(("systemctl", "daemon-reload")), Remove(layout.RELOAD_DUE)]


def await_loaders(state: State) -> list[Step]:
    queued = tuple(unit for unit in BootOrder.of(state).loaders if unit in state.systemd.jobs)
    return [AwaitJobs(queued)] if queued and "nvidia" not in state.driver.loaded_modules else []


def start_devices(state: State) -> list[Step]:
    return started(state, layout.DEVICES_SERVICE) if layout.DEVICES_SERVICE in state.systemd.own_units else []


def forget_removed(state: State, left_out: Collection[str] = ()) -> list[Step]:
    """Has systemd forget the units of the optional concerns that were turned off."""
    units = (each.boot_unit for each in restoring_concerns() if each.role not in left_out)
    return forget(state, (unit for unit in units if unit not in state.systemd.own_units))


def _chain_to_start(state: State, configure_follows: bool, left_out: Collection[str]) -> list[str]:
    units = [] if configure_follows else [each.boot_unit for each in restoring_concerns() if each.role not in left_out]
    if any(each.owns_target and each.role in left_out for each in CONCERNS):
        return units
    required = (each.boot_unit for each in boot_order() if each.target_requires and each.role in left_out)
    if configure_follows or any(unit in state.systemd.own_units and not is_up(state, unit) for unit in required):
        return [layout.READY_SERVICE, *units]
    return [*units, layout.READY_TARGET]


def start_chain(state: State, configure_follows: bool = False, left_out: Collection[str] = ()) -> list[Step]:
    """Starts the boot chain. It stops short of the target where that would start the unit of a role in `left_out`.

    When the `configure` phase follows, it is for its modules to change the GPUs, in order, and to report it.
    """
    own = (unit for unit in _chain_to_start(state, configure_follows, left_out) if unit in state.systemd.own_units)
    steps = [step for unit in own for step in started(state, unit, READY_TIMEOUT, optional=True)]
    # During a boot, the units would otherwise change the GPUs side by side with the modules and the verification.
    if any(each.boot_unit in state.systemd.jobs for each in restoring_concerns()):
        steps.append(AwaitJobs(tuple(boot_chain()), running_only=True))
    return steps


def reboot_reasons(state: State, left_out: Collection[str] = ()) -> list[str]:
    """The reasons for a reboot, but for those of the roles in `left_out`."""
    reasons = [reason for each in CONCERNS if each.role not in left_out for reason in each.reboot_reasons(state)]
    if state.systemd.reload_due and state.systemd.reload_would_break:
        count = len(state.systemd.reload_would_break)
        reasons.append(
            f"systemd was not reloaded, since that would take the GPUs from {count} running container(s); "
            "running again once they have ended will do as well"
        )
    return reasons


def reboot_obstacle(state: State) -> str:
    """The work that a reboot would end, in words. Empty on an idle node."""
    if jobs := gpu_work.gpu_work(state):
        return f"the GPUs are in use by {gpu_work.listed(jobs)}"
    # A reload waits for these containers, so a reboot in its place must too.
    if state.systemd.reload_due and state.systemd.reload_would_break:
        return f"containers have the GPUs ({', '.join(state.systemd.reload_would_break)})"
    return ""
