"""An upgrade from the drain on: forwards, back, and its end."""

from __future__ import annotations

import posixpath
from dataclasses import replace
from typing import Any, Callable, Sequence

from ... import summary
from ...catalog import layout, upgrade
from ...checks import doctor, usable
from ...checks.finding import FAIL
from ...errors import NodeError
from ...host import Host
from ...plans import files, reboot
from ...plans.upgrade import chain as chain_plan
from ...plans.upgrade import plan
from ...plans.upgrade.progress import Side
from ...plans.upgrade.wishes import Wishes
from ...probes import driver, driver_mounts, examination, hardware, machine
from ...probes import upgrade as probe
from ...probes.health import kernel_log
from ..activate import Activation
from ..driver.module_cache import EntriesWantedError, ModuleCache
from ..driver.runfile import Fetch
from . import chain, fence, journal, placement, preparation, shelf

# With less, a full disk may be why the swap failed, and the new packages make room for the way back.
ROOM_MIB = 1024


class Swap:
    """With `reboot_reasons`, the caller reboots the node and then calls `resume`."""

    def __init__(
        self,
        host: Host,
        wishes: Wishes,
        fetch: Fetch,
        warn: Callable[[str], None],
        cache_terms: dict[str, Any] | None = None,
    ) -> None:
        self._host, self._wishes, self._fetch, self._warn = host, wishes, fetch, warn
        self.cache = ModuleCache(host, cache_terms)
        self.progress = journal.read(host)
        self.done: list[str] = []
        self.reboot_reasons: list[str] = []

    def _enter(self, stage: str) -> None:
        self.progress = journal.write(self._host, replace(self.progress, stage=stage))

    def _note_the_node(self) -> None:
        state = examination.examine(self._host, "/", cuda=False)
        plan.require_restorable(plan.with_paused_manager(state, self.progress))
        plan.require_paused_manager(state)
        enabling = (files.enabled(unit)["path"] for unit in chain_plan.units(state))
        self.progress = replace(
            self.progress,
            units=chain_plan.running(state, self._wishes.stop_units),
            modules=tuple(probe.modules(self._host)),
            faults=tuple(each.id for each in doctor.diagnose(state) if each.status == FAIL),
            links=tuple(each for each in journal.saved(self._host, enabling) if each.link),
            mig_gpus=chain_plan.mig_gpus(state) if state.mig_managers else (),
        )

    def _is_loaded(self, side: Side) -> bool:
        loaded = driver.probe(self._host, "/")
        return (loaded.loaded_version, loaded.loaded_type) == (side.order.version, side.order.module_type)

    def _make_way(self, side: Side) -> str:
        """Why a reboot must follow, if it must."""
        if plan.can_be_fenced(side.order):
            fence.put_up(self._host)
        else:
            fence.take_down(self._host)
        self.done += chain.stop(self._host, (*self._wishes.stop_units, *self.progress.units), self._wishes)
        refusal = chain.unload(self._host)
        if not refusal or self._is_loaded(side):
            return ""
        plan.require_loadable(refusal, self._wishes)
        self._await_free_gpus()  # the modules may stay for a job that began just now
        return refusal

    def _await_free_gpus(self) -> None:
        self.done += chain.await_free_gpus(self._host, chain.look(self._host), self._wishes)

    def _ask_for_reboot(self, reasons: list[str]) -> None:
        """A reboot would kill what began since the GPUs were last found free."""
        if reasons:
            self._await_free_gpus()
        self.reboot_reasons = reasons

    def _enable_again(self) -> None:
        """A package that goes disables its unit, and its successor of another name need not enable it."""
        host = self._host
        gone = (each for each in self.progress.links if not host.readlink(each.path) and not host.exists(each.path))
        due = [each for each in gone if host.exists(posixpath.join(posixpath.dirname(each.path), each.link))]
        journal.put_back(host, due)
        self.done += [f"enable {posixpath.basename(each.path)}" for each in due]

    def _bring_up(self, side: Side, refusal: str) -> None:
        """Any nvidia-smi that ran while the packages changed has loaded the modules that it found."""
        self._enable_again()
        if not refusal and probe.modules(self._host) and not self._is_loaded(side):
            refusal = self._make_way(side)
        boot = Activation(self._host, "/", check_mode=False)
        boot.for_next_boot()
        self.done += boot.done
        if not refusal and not boot.state.kernels.module_for(boot.state.kernels.running):
            refusal = f"driver {side.order.version} has no module for {boot.state.kernels.running}, which is running"
            plan.require_loadable(refusal, self._wishes)
        if refusal:
            self._ask_for_reboot([refusal])
        else:
            self.resume(may_reboot=self._wishes.reboot)

    def forwards(self) -> None:
        host, progress = self._host, self.progress
        if progress.stage == upgrade.VERIFIED and self._is_loaded(progress.new):
            self.resume()
            return
        state = machine.everything(host, "/")
        self.done += chain.await_free_gpus(host, state, self._wishes)
        # The drain may have taken days.
        for side in (progress.new,) if self._wishes.without_rollback else (progress.new, progress.former):
            shelf.require_intact(host, side)
        planned = preparation.rehearse(host, state, progress)
        try:
            self.cache.expect(state, placement.manager_for(host, state, progress.new.order), planned)
        except EntriesWantedError:
            return  # the controller brings them, and calls again
        if progress.stage == upgrade.PREPARED:
            self._note_the_node()
        self._enter(upgrade.STOPPING if progress.stage in (upgrade.PREPARED, upgrade.STOPPING) else upgrade.SWAPPING)
        refusal = self._make_way(progress.new)
        self._enter(upgrade.SWAPPING)
        self.done += placement.place_new(host, self.progress, self._fetch, self.cache.without_asking())
        self._bring_up(progress.new, refusal)

    def _make_way_back(self) -> str:
        """The new driver stays, and runs, unless the former one can follow it."""
        host, progress = self._host, self.progress
        try:
            placement.require_way_back(host, progress)
            if self._is_loaded(progress.former):  # whoever holds the GPUs is waiting for its libraries
                return ""
            self._await_free_gpus()
            return self._make_way(progress.former)
        except NodeError:
            chain.Start(host).run(progress.units, progress.modules)
            raise

    def back(self) -> None:
        host, progress = self._host, self.progress
        if not progress.unfinished:
            self._see_that_it_runs()
        elif progress.stage == upgrade.STOPPING:
            self.resume()
        else:
            if host.free_mib(upgrade.RECORD) < ROOM_MIB:
                shelf.clear(host, progress.former)
            self._enter(upgrade.ROLLING_BACK)
            refusal = self._make_way_back()
            self.done += placement.place_former(host, self.progress, self._fetch)
            self._bring_up(progress.former, refusal)

    def _see_that_it_runs(self) -> None:
        """Nothing was stopped, and jobs may be running."""
        stages = Activation(self._host, "/", check_mode=False, spare_jobs=True)
        if stages.state.systemd.active.get(layout.READY_TARGET) != "active":
            stages.now(force_reload=False, keep_stray=True)
        self.done += stages.done
        obstacles = usable.obstacles(hardware.with_smi(self._host, stages.state))
        if obstacles:
            raise NodeError(
                "\n".join(("The upgrade changed nothing, but the node does not work.", *summary.problems(obstacles)))
            )

    def resume(self, may_reboot: bool = False) -> None:
        """Starts the node and verifies it, with the driver that the stage calls for."""
        progress = self.progress
        forwards = progress.stage in (upgrade.SWAPPING, upgrade.VERIFIED)
        version = (progress.new if forwards else progress.former).order.version
        start = chain.Start(self._host)
        start.run(progress.units, progress.modules)
        self.done += start.activation.done
        if may_reboot and start.activation.state.pending.mig_mode:
            self._ask_for_reboot(reboot.reboot_reasons(hardware.with_smi(self._host, start.activation.state)))
        if not self.reboot_reasons:
            self._verify(version, progress.modules if forwards else (), start.complaints)
            self._enter(upgrade.VERIFIED if forwards else upgrade.ROLLED_BACK)

    def _verify(self, version: str, modules: Sequence[str], complaints: list[str]) -> None:
        # The scheduler's daemon stays up on a drained node, and the doctor would take that for a node in service.
        state, earlier = examination.examine(self._host, "/", kernel=True), self.progress.faults
        failures = chain_plan.failures(doctor.blocking(state, image=False, reboot_due=False), earlier)
        faults = [
            *chain_plan.shortfalls(state, version, self.progress.units),
            *chain_plan.lost_instances(state, self.progress.mig_gpus),
            *chain_plan.lost_modules(modules, probe.modules(self._host)),
            *summary.problems(failures),
        ]
        if faults:
            kernel_log.remember(self._host)  # for the run that later verifies a node that was left drained
            raise NodeError("\n".join((f"Driver {version} fails the verification.", *faults, *complaints)))
        for each in (each for each in doctor.diagnose(state) if each.status == FAIL):
            self._warn(f"{each.id}{', as before the upgrade' * (each.id in earlier)}: {each.summary} {each.fix}")
        for container, mounted in driver_mounts.probe(self._host).items():
            if mounted != version:
                self._warn(f"The container of {container} began during the swap, with driver {mounted}. Restart it.")
        for complaint in complaints:
            self._warn(complaint)

    def finish(self) -> None:
        """The record lets go of the files before they go, and is done only after, so a killed run leaves none."""
        if self.progress.stage == upgrade.VERIFIED:
            self.progress = replace(self.progress, new=replace(self.progress.new, kept=(), runfile=None))
            self._enter(upgrade.VERIFIED)
            shelf.clear(self._host, self.progress.former)
            self._enter(upgrade.DONE)
            self.done.append(f"mark the upgrade to {self.progress.after} as done")
        if self.progress.stage != upgrade.DONE:
            raise NodeError("No upgrade has passed its verification on this node.")
