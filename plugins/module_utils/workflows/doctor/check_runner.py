"""Runs checks so that none speaks of what was not seen, shows a secret, or keeps the others from running."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Sequence

from ...base.check import Check, Needs, check
from ...base.errors import crash
from ...base.finding import FAIL, PASS, SKIP, WARN, Finding, Outcome, shortened
from ...base.redact import scrubbed
from ...base.unreadable import DENIED, FAILED, NO_PROGRAM, UNRECORDED, AccessTracker, Unreadable
from ...node_state import State

REASONS = {
    FAILED: "What this needs could not be read.",
    DENIED: "This user may not read what this needs.",
    NO_PROGRAM: "This machine lacks a program that this needs.",
    UNRECORDED: "The bundle does not have what this needs.",
}
CRASHED = "The check has crashed."
MAX_NAMED = 20


def _details(gaps: Sequence[Unreadable]) -> list[str]:
    return shortened(list(dict.fromkeys(scrubbed(gap.detail) for gap in gaps)), MAX_NAMED)


def _without_secrets(finding: Finding) -> Finding:
    evidence = finding.evidence and [scrubbed(each) for each in finding.evidence]
    return replace(finding, summary=scrubbed(finding.summary), evidence=evidence, fix=scrubbed(finding.fix))


class CheckRunner:
    """Runs checks on one state, and collects their crashes."""

    def __init__(self, state: State, image: bool) -> None:
        self._tracker, self._image = AccessTracker(state, state.gaps), image
        self.crashes: list[Unreadable] = []

    def _arguments(self, check: Check) -> list[Any]:
        state = self._tracker.state
        if check.needs is Needs.NEXT_BOOT:
            return [state, state.next_boot]
        return [state, self._image] if check.takes_image else [state]

    def run(self, check: Check) -> Finding:
        arguments, crashes = self._arguments(check), []
        self._tracker.met()
        try:
            finding = _without_secrets(check(*arguments))
        except Exception as error:
            finding = Finding(check.id, SKIP, CRASHED)
            crashes.append(Unreadable(FAILED, f"checking {check.id}: {crash(error)}"))
        gaps = self._tracker.met()
        if all(gap.cause == DENIED for gap in gaps):
            self.crashes += crashes
            if not gaps or (check.conclusive and finding.status in (WARN, FAIL)):
                return finding
        reason = next(text for cause, text in REASONS.items() if any(gap.cause == cause for gap in gaps))
        return Finding(check.id, SKIP, reason, _details(gaps))


@check("health.incomplete")
def incomplete(gaps: Sequence[Unreadable], image: bool) -> Outcome:
    """A file could not be read, or a probe or check of the doctor's has crashed, so that other checks were skipped. It
    is a warning on a live node, and skipped itself when the only lack is root.
    """
    if failed := [gap for gap in gaps if gap.cause == FAILED]:
        fix = "Mend the file or program that is named. If none is, report this with the output of `gpunode bundle`."
        # An image passes only when all of it was looked at.
        return Outcome(FAIL if image else WARN, "Not everything could be examined.", _details(failed), fix)
    if denied := [gap for gap in gaps if gap.cause == DENIED]:
        return Outcome(SKIP, "Not everything may be read: run as root for every check.", _details(denied))
    if lacking := [gap for gap in gaps if gap.cause == NO_PROGRAM]:
        return Outcome(SKIP, "This machine lacks a program that some checks need.", _details(lacking))
    if gaps:
        return Outcome(SKIP, "The bundle lacks some of what this gpunode looks at.", _details(gaps))
    return Outcome(PASS, "Every probe and check ran.")
