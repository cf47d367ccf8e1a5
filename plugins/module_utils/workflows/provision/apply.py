"""Puts what the roles wrote into effect or, in check mode, foresees that from their plans."""

from __future__ import annotations

from functools import partial
from typing import Any, Callable, Collection, Mapping, Sequence

from ...base import layout
from ...base.host import Host
from ...node_state import State
from ...registry import probes
from ...registry.concerns import CONCERNS, restoring_concerns, start_order
from ...system.gpus import devices
from ...system.gpus.probe import hardware
from ...system.packages.catalog import platforms
from ...system.processes.gpu_work import gpu_work
from ...system.processes.probe.processes import with_gpu_holders
from ...system.steps.apply.perform import Stages
from ...system.steps.steps import Step
from ...system.stored_config.catalog import config_path
from ...system.systemd.probe.unit_files import Units
from . import activation

REBOOT_COSTS = "with a reboot, end all jobs, and drop the MIG instances and GPU settings that were made by hand"


class Activation(Stages):
    """Brings a node in line with the files on its disk. The concerns of the roles in `left_out` take no step."""

    gpus_usable = False
    worst_case = False

    def __init__(
        self,
        host: Host,
        driver_root: str,
        check_mode: bool,
        spare_jobs: bool = False,
        plans: Mapping[str, Mapping[str, Any]] | None = None,
        left_out: Collection[str] = (),
    ) -> None:
        self.plans, self._spare_jobs, self._left_out = plans or {}, spare_jobs, left_out
        self._concerns = [each for each in start_order() if each.role not in left_out]
        self.left_undone: list[str] = []  # what would have harmed a job
        super().__init__(host, partial(self._read, host, driver_root), check_mode)

    def _read(self, host: Host, driver_root: str) -> State:
        return probes.with_services(host, hardware.gather_facts(host, driver_root), Units(host))

    def ask_smi(self) -> None:
        self.state = hardware.with_smi(self._host, self.state)

    def run_unless(self, harm: Callable[[State], str], stage: Callable[[State], Sequence[Step]]) -> None:
        """Runs the stage unless it harms a job. The plans saw to that too, but a role alone has only its own plan."""
        if self._spare_jobs and stage(self.state):
            state = with_gpu_holders(self._host, self.state)
            if gpu_work(state) and (reason := harm(hardware.with_smi(self._host, state))):
                self.left_undone.append(reason)
                return
        self.run(stage)

    def reboot_obstacle(self) -> str:
        """The work that a reboot would end, in words."""
        return activation.reboot_obstacle(with_gpu_holders(self._host, self.state)) if self._spare_jobs else ""

    def for_next_boot(self) -> None:
        tool = next((name for name in platforms.INITRAMFS_TOOLS if self._host.which(name)), "")
        self.run(partial(activation.rebuild_initramfs, tool=tool))

    def now(self, force_reload: bool, configure_follows: bool = False) -> None:
        for concern in self._concerns:
            concern.before_reload(self)
        self.run(partial(activation.reload_systemd, force=force_reload))
        self._bring_up(configure_follows)
        self.finish()
        if any(each.needs_smi(self.state) for each in self._concerns):
            self.ask_smi()

    def finish(self) -> None:
        for concern in self._concerns:
            concern.after_start(self)

    def _bring_up(self, configure_follows: bool) -> None:
        self.run(partial(activation.forget_removed, left_out=self._left_out), activation.await_loaders)
        if layout.DEVICES_SERVICE not in self.state.systemd.own_units or not devices.is_wanted(self.state):
            return
        self.run(*devices.STAGES)
        # Without the reload, systemd would run the units as they were before.
        if not devices.driver_is_usable(self.state) or (self.state.systemd.reload_due and not self._check_mode):
            return
        self.run(activation.start_devices)
        for concern in self._concerns:
            concern.start_daemons(self)
        self.ask_smi()
        answers = self.state.smi.status == "ok"
        for concern in self._concerns:
            concern.with_gpus(self)
        self.gpus_usable = answers and not any(each.blocks_gpus(self.state) for each in CONCERNS)
        if self.gpus_usable:  # otherwise the wait could only run out
            self.run(partial(activation.start_chain, configure_follows=configure_follows, left_out=self._left_out))
        may_be_pending = self.state.parts or self.state.tuned.ecc_due  # a mode, which makes a reboot due
        if answers and may_be_pending and self.state.smi.status != "ok":
            self.ask_smi()


class _DryRun(Activation):
    """Lists the steps for a state that already has nvidia-smi's report."""

    worst_case = True

    def __init__(self, host: Host, state: State) -> None:
        self._given = state
        super().__init__(host, driver_root="", check_mode=True)

    def _read(self, host: Host, driver_root: str) -> State:
        return self._given

    def ask_smi(self) -> None:
        pass


def is_needless(host: Host, state: State) -> bool:
    """Whether an activation, whatever its options, would do nothing and name no reboot. The state must be whole."""
    dry_run = _DryRun(host, state)
    dry_run.for_next_boot()
    dry_run.now(force_reload=True)
    return not dry_run.done and not activation.reboot_reasons(state)


def _reload(state: State) -> list[str]:
    endangered = state.systemd.reload_would_break
    if not endangered or state.systemd.reload_due:
        return []
    return [
        f"make a reboot due, if it changes a unit; with gpunode_force_reload it would reload systemd instead, "
        f"which takes the GPUs from {len(endangered)} running container(s)"
    ]


def _chain_starts(state: State, left_out: Collection[str]) -> list[str]:
    return [
        f"start {each.boot_unit}, which puts {config_path(each.name)} into effect"
        for each in restoring_concerns()
        if each.role not in left_out
        and each.boot_unit in state.systemd.own_units
        and state.systemd.active.get(each.boot_unit) != "active"
    ]


def foresee(
    host: Host,
    state: State,
    plans: Mapping[str, Mapping[str, Any]],
    known_reasons: Sequence[str] = (),
    left_out: Collection[str] = (),
) -> dict[str, Any]:
    """The results of `node_activate` that differ in check mode. Each line of the outlook follows "A real run would"."""
    if state.smi.status == "not_run":
        state = hardware.with_smi(host, state)
    reasons = [*activation.reboot_reasons(state, left_out), *known_reasons]
    reboots: list[str] = []
    before_chain: list[str] = []
    chain = _chain_starts(state, left_out)
    for concern in CONCERNS:
        if concern.role not in left_out:
            forecast = concern.forecast(host, state, plans.get(concern.name, {}))
            reasons += forecast.reboot_reasons
            reboots += forecast.possible_reboots
            (chain if concern.boot_unit else before_chain).extend(forecast.steps)
    reboots += _reload(state)
    if reboots or reasons:
        reboots.append(REBOOT_COSTS)
    return {
        # What keeps a real run from GPUs that answer, such as a stopped fabric, it mends before it changes them.
        "gpus_usable": state.smi.status == "ok",
        "reboot_reasons": list(dict.fromkeys(reasons)),
        "outlook": [*reboots, *before_chain, *chain],
    }
