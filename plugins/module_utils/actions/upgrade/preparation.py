"""Chooses and downloads both drivers while the node still runs jobs. Pins and repositories end as they were."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any, Callable

from ...catalog import driver_files, family, mig, upgrade
from ...catalog.platforms import RUNFILE
from ...errors import NodeError
from ...host import Host
from ...plans.driver import settled, transactions
from ...plans.driver.order import Order
from ...plans.driver.transactions import Outcome, Transaction
from ...plans.upgrade import plan
from ...plans.upgrade import progress as sides
from ...plans.upgrade.progress import Progress, Side
from ...plans.upgrade.wishes import PREFIX, Wishes, digest
from ...probes import machine, platform
from ...probes import upgrade as probe
from ...state.node import State
from ..driver import preparation
from ..driver.runfile import Fetch
from ..files import Undo
from . import journal, shelf
from .placement import manager_for


def is_resumable(host: Host, state: State, progress: Progress, variables: dict[str, Any]) -> bool:
    """An upgrade that was cut short goes on from the shelf, unless the variables now ask for something else."""
    if not progress.unfinished or progress.wishes != digest(variables):
        return False
    there = () if progress.clean_slate else manager_for(host, state, progress.new.order).installed()
    return not sides.lacking(progress.new, there) and all(shelf.is_intact(host, each) for each in progress.new.shelved)


def rehearse(host: Host, state: State, progress: Progress) -> Transaction:
    """The swap, as the package manager would do it with no repository."""
    manager = manager_for(host, state, progress.new.order)
    planned = sides.transaction(progress.new, manager.installed(), state.platform.driver_packages, progress.clean_slate)
    if planned.empty or planned.clean_slate or state.platform.dpkg_unfinished:
        return planned
    outcome = manager.simulate(planned)
    if outcome.error:
        raise NodeError(f"{manager.name} cannot install {progress.after} from {upgrade.SHELF}: {outcome.error}")
    transactions.require_harmless(progress.new.order, outcome, state.platform)
    return planned


def _undo_a_killed_preparation(host: Host, progress: Progress) -> None:
    """Unless the driver has been changed since, and with it the pins."""
    if progress.stage == upgrade.PREPARING:
        if set(journal.saved(host, [driver_files.RECORD])) <= set(progress.former.files):
            journal.put_back(host, progress.former.files)
        host.remove(upgrade.RECORD)


class Preparation:
    def __init__(self, host: Host, state: State, order: Order, wishes: Wishes, fetch: Fetch) -> None:
        self._host, self._state, self._order, self._wishes, self._fetch = host, state, order, wishes, fetch
        self._manager = manager_for(host, state, order)
        self._earlier = journal.read(host)
        self._shelf = shelf.Shelf(self._manager, (*self._earlier.former.shelved, *self._earlier.new.shelved))
        found = order.repositories
        keys = (key.path for key in found.keys)
        self._paths = (*self._manager.preference_files, driver_files.SIGNING_CONFIG, *found.files, *keys)
        self.warnings: list[str] = []

    def _begin(self) -> Progress:
        """The former driver is written down once, while it is whole."""
        state, progress = self._state, self._earlier
        if not progress.unfinished:
            held = [name for name, each in state.platform.driver_packages.items() if each.held]
            # An exclude of dnf's outlasts its package, and may be a pattern.
            holds = {*state.platform.record.holds, *held * (self._manager.name == "apt")}
            former = plan.former_side(state, self._order.signing)
            progress = Progress(
                upgrade.PREPARING,
                plan.in_use(state),
                former=former,
                holds=tuple(sorted(holds)),
                operator_mig=mig.OPERATOR_TITLE in plan.with_paused_manager(state, progress).mig_managers,
            )
        known = {each.path for each in progress.former.files}
        paths = (*self._paths, *self._order.repositories.unneeded, driver_files.RECORD)
        files = (*progress.former.files, *journal.saved(self._host, (each for each in paths if each not in known)))
        return replace(progress, former=replace(progress.former, files=files))

    def _choose(self, progress: Progress) -> tuple[Progress, Outcome] | None:
        """None when the node has that driver already."""
        host, state, order, manager = self._host, self._state, self._order, self._manager
        undo = Undo(host)
        preparation.set_up_signing(host, state, order, undo)
        manager.finish(state.platform.dpkg_unfinished)
        complaints = preparation.set_up_repositories(host, state, manager, undo, self._fetch)
        planned = preparation.choose(host, state, manager, complaints)
        state = replace(state, platform=platform.probe(host))
        outcome = manager.foresee(planned)
        touched = [name for name, version in outcome.installs.items() if family.is_member(name, version)]
        installer = order.source == RUNFILE and not settled.runfile_is_in(state, order)
        if not (touched or planned.remove or installer or progress.unfinished or plan.awaits_reload(state)):
            return None
        new = replace(plan.new_side(state, order, planned, outcome), files=journal.saved(host, self._paths))
        plan.require_loadable(plan.kernel_reason(state, new), self._wishes)
        kept = self._shelf.packages(outcome.installs, partial(manager.download_into, planned))
        # A clean slate also takes away those that come back at the same version.
        again = {name: at for name, at in new.packages.items() if planned.clean_slate and name not in outcome.installs}
        new = replace(new, kept=(*kept, *self._shelf.packages(again, manager.download_installed)))
        if missing := sides.lacking(new, () if planned.clean_slate else manager.installed()):
            raise NodeError(f"{manager.name} did not download {', '.join(missing)}.")
        if order.source == RUNFILE:
            wanted = replace(order.runfile, sha256=order.runfile.sha256 or state.platform.record.checksum)
            new = replace(new, runfile=self._shelf.runfile(order, wanted, self._fetch))
        after = sides.label(planned.version, order.module_type)
        return replace(progress, after=after, new=new, clean_slate=planned.clean_slate or progress.clean_slate), outcome

    def _with_runfile(self, former: Side) -> Side:
        wanted = plan.former_runfile(self._state, former.order, self._order, self._wishes)
        advice = f"Name it in {PREFIX}former_runfile_url and {PREFIX}former_runfile_checksum."
        if not wanted.sha256:
            raise NodeError(f"Its runfile is not known, since someone else ran it. {advice}")
        try:
            return replace(former, runfile=self._shelf.runfile(former.order, wanted, self._fetch))
        except NodeError as error:
            raise NodeError(f"Its runfile cannot be had from {wanted.url}, with its checksum. {advice}") from error

    def _keep_former(self, progress: Progress, outcome: Outcome) -> Side:
        helpers = {name: version for name, version in self._manager.installed() if name in outcome.removes}
        others = {name: version for name, version in helpers.items() if not family.is_member(name, version)}
        former = replace(progress.former, packages={**others, **progress.former.packages})
        afterwards = () if progress.clean_slate else progress.new.packages.items()
        wanted = {**{each.name: each.version for each in former.kept}, **sides.differing(former, afterwards)}
        former = replace(former, kept=self._shelf.packages(wanted, self._manager.download_installed))
        causes = []
        if missing := sides.lacking(former, afterwards):
            causes.append(
                f"Neither the repositories nor {self._manager.name}'s cache have {', '.join(missing)}. "
                "Add a repository that has them."
            )
        if former.order.source == RUNFILE:
            try:
                former = self._with_runfile(former)
            except NodeError as error:
                causes.append(str(error))
        libraries = probe.libraries_32_bit(self._host)
        if libraries and not progress.unfinished:
            causes.append(
                f"Its 32-bit libraries, such as {libraries[0]}, would go and cannot be kept. Remove them first."
            )
        if causes and not self._wishes.without_rollback:
            raise plan.no_way_back(progress.before, causes)
        self.warnings += [f"There is no way back to driver {progress.before}. {each}" for each in causes]
        if not progress.unfinished:
            shelf.keep_modules(self._host, self._state, former)
        return former

    def run(self, wishes_digest: str) -> Progress | None:
        host, earlier = self._host, self._earlier
        record, now = journal.saved(host, [upgrade.RECORD]), journal.saved(host, self._paths)
        progress, prepared = journal.write(host, self._begin()), None
        try:
            if chosen := self._choose(progress):
                progress = replace(chosen[0], former=self._keep_former(*chosen), wishes=wishes_digest)
                rehearse(host, replace(self._state, platform=platform.probe(host)), progress)
                stage = {upgrade.PREPARING: upgrade.PREPARED, upgrade.VERIFIED: upgrade.SWAPPING}
                prepared = replace(progress, stage=stage.get(progress.stage, progress.stage))
        except NodeError as error:
            raise NodeError(f"{error} The driver was not touched.") from error
        finally:
            journal.put_back(host, now)
            if prepared:
                journal.write(host, prepared)
            else:
                journal.put_back(host, record)
            shelf.clear(host, (prepared or earlier).former, (prepared or earlier).new)
        return prepared


def prepare(
    host: Host, variables: dict[str, Any], wishes: Wishes, fetch: Fetch, warn: Callable[[str], None]
) -> dict[str, Any]:
    progress = journal.read(host)
    _undo_a_killed_preparation(host, progress)
    state = machine.everything(host, variables["driver_root"])
    prepared = progress if is_resumable(host, state, progress, variables) else None
    order = None if prepared else plan.order_for(state, variables, progress)
    if order and (progress.unfinished or plan.is_needed(state, order)):
        work = Preparation(host, state, order, wishes, fetch)
        prepared = work.run(digest(variables))
        for each in work.warnings:
            warn(each)
    if not prepared:
        return {
            "changed": False,
            "needed": False,
            "before": plan.in_use(state),
            "after": plan.in_use(state),
            "steps": [],
        }
    had = (*progress.former.shelved, *progress.new.shelved)
    steps = [f"keep {each.path}" for each in (*prepared.former.shelved, *prepared.new.shelved) if each not in had]
    return {
        "changed": prepared != progress,
        "needed": True,
        "before": prepared.before,
        "after": prepared.after,
        "steps": steps,
    }
