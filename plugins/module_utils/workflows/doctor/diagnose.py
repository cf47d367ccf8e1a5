"""Decides which checks run on a node or an image, and which of their failures fail a run."""

from __future__ import annotations

import re
import shlex
from dataclasses import replace
from typing import Collection, Sequence

from ...base import causes
from ...base.check import DECLARED, Check, Needs
from ...base.finding import FAIL, SKIP, WARN, Finding, failures
from ...node_state import State
from ...registry.checks import CHECKS, role_of
from ...system.gpus.evidence import ONLY_IMAGES
from ...system.kernels.state import Driver
from . import boot_verdict, cautions
from .check_runner import CheckRunner, incomplete

COMMAND = re.compile(r"(?:(?<=`)|(?<=&& ))nvidia-smi(?=[ `])")
NO_GPU = "There is no NVIDIA GPU."


def with_paths(driver: Driver, findings: Sequence[Finding]) -> list[Finding]:
    """Makes the commands in a fix work on a node whose driver is not on PATH."""
    program = driver.programs.get("nvidia-smi")
    if not program or not driver.library_path:
        return list(findings)
    whole = f"LD_LIBRARY_PATH={shlex.quote(driver.library_path)} {shlex.quote(program)}"
    return [replace(each, fix=COMMAND.sub(lambda _: whole, each.fix)) for each in findings]


def _why_skipped(check: Check, state: State, unbooted: bool) -> str:
    """Why the check does not apply to this machine, or "" if it does."""
    if check.needs is Needs.IMAGE:
        return "" if unbooted else ONLY_IMAGES
    if check.needs is Needs.NEXT_BOOT:
        if not state.next_boot:
            return "The next boot was not looked at."
        return check.skip_on_node(state) if check.skip_on_node and not unbooted else ""
    if unbooted:
        return "An image has no hardware and no processes to look at." if check.needs is Needs.GPUS else ""
    may_have_gpus = state.own_gpus or any("gpus" in gap.fields for gap in state.gaps)
    return "" if may_have_gpus or (check.needs is Needs.FILES and state.has_driver) else NO_GPU


def _finding(runner: CheckRunner, check: Check, reason: str) -> Finding:
    if not reason:
        return runner.run(check)
    if reason == NO_GPU and check.finds_lost_gpus and (lost := runner.run(check)).status == FAIL:
        return lost
    if reason == NO_GPU and not check.needs_gpu and (found := runner.run(check)).status != SKIP:
        return found
    return Finding(check.id, SKIP, reason)


def _softened(state: State, findings: Sequence[Finding]) -> list[Finding]:
    """Turns a failure of the next boot into a warning while it has broken nothing: jobs still run on the node."""
    ahead = {check.id for check in CHECKS if check.needs is Needs.NEXT_BOOT}
    arranged = causes.arranged(causes.weighed(state, findings))
    harmless = ahead - {each.caused_by for each in failures(arranged) if each.id not in ahead}
    return [replace(each, status=WARN) if each.status == FAIL and each.id in harmless else each for each in findings]


def examine(state: State, image: bool) -> list[Finding]:
    """Every finding before the waivers, always the same ids. What could not be looked at is skipped, never passed."""
    runner, unbooted = CheckRunner(state, image), image or not state.live
    found = [_finding(runner, check, _why_skipped(check, state, unbooted)) for check in CHECKS]
    found = causes.weighed(state, found if unbooted else _softened(state, found))
    if not unbooted:  # an image runs nothing
        found = cautions.added(boot_verdict.with_way_back(state, found))
    return [*with_paths(state.driver, found), incomplete([*state.gaps, *runner.crashes], unbooted)]


def with_waivers(state: State, findings: Sequence[Finding]) -> list[Finding]:
    """A fault that follows from a waived one still counts. It becomes a cause itself, and names the waived one."""
    judged = state.waivers.applied(findings)
    if not (waived := [each.id for each in judged if each.waiver]):
        return judged
    effects = causes.effects(findings)

    def noted(finding: Finding) -> Finding:
        notes = [f"can follow from {name}, which is waived" for name in waived if finding.id in effects[name]]
        return replace(finding, evidence=[*finding.evidence, *notes]) if notes and not finding.waiver else finding

    return list(map(noted, judged))


def diagnose(state: State, image: bool = False) -> list[Finding]:
    """The findings that a node is judged by."""
    return with_waivers(state, examine(state, image))


def _excused(findings: Sequence[Finding], left_out: Collection[str]) -> set[str]:
    """The ids of the failures that these roles would mend, and of all that follows from them."""
    theirs = {check.id for check in CHECKS if role_of(check) in left_out}
    failed = theirs.intersection(each.id for each in failures(findings))
    effects = causes.effects(findings)
    return failed.union(*(effects[name] for name in failed))


def blocking(
    state: State, image: bool, reboot_due: bool, left_out: Collection[str] = (), examined: Sequence[Finding] = ()
) -> list[Finding]:
    """The failures that must fail a run which leaves these roles out. `examined` spares a second `examine`.

    With a reboot due, those are only the ones that would outlast it.
    """
    roles = [role for role in left_out if role]
    # With a reboot due, the whole diagnosis serves only to tell what follows from a role that is left out.
    findings = (examined or examine(state, image)) if roles or not reboot_due else []
    excused = _excused(findings, roles) if roles else set()
    if excused and state.live and not image:  # there a fault of the next boot is a failure only for what it has broken
        findings = _softened(state, [each for each in findings if each.id not in excused])
    if reboot_due:
        runner = CheckRunner(state, image)
        findings = [runner.run(check) for check in CHECKS if check.needs is Needs.FILES]
    failed = failures(state.waivers.applied(findings))
    return [each for each in failed if DECLARED[each.id].blocks_run and each.id not in excused]
