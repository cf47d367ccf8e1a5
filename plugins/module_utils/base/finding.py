"""A finding, the waivers that accept some, and the verdict on many."""

from __future__ import annotations

from dataclasses import asdict, replace
from typing import Any, Iterable, Mapping, Sequence

from .frozen import field, frozen

PASS, WARN, FAIL, SKIP = "pass", "warn", "fail", "skip"
SCHEMA = 1
LIMITS = "image.limits"


@frozen
class Finding:
    id: str
    status: str
    summary: str
    evidence: Sequence[str] = ()
    fix: str = ""
    caused_by: str = ""  # set by causes.arranged, never by a check
    # The faults that the evidence rules out as this one's direct cause. It is not reported.
    unrelated: tuple[str, ...] = field(default=(), compare=False, repr=False)
    # Of a waived finding: the `status` that it would have, and the waiver's `reason` and `until`.
    waiver: Mapping[str, Any] | None = None


@frozen
class Outcome:
    """What a check returns. With the check's id it becomes a finding."""

    status: str
    summary: str
    evidence: Sequence[str] = ()
    fix: str = ""

    def named(self, id: str) -> Finding:
        return Finding(id, self.status, self.summary, self.evidence, self.fix)


@frozen
class Waiver:
    id: str
    reason: str
    until: str = ""  # its last day, as YYYY-MM-DD
    expired: bool = False  # when the node was read, so that a bundle shows what the node did

    def applied(self, fault: Finding) -> Finding:
        if self.expired:
            return replace(fault, summary=f"{fault.summary} Its waiver expired after {self.until}.")
        # Not a status of its own, which the programs that read the findings would not know.
        waiver = {"status": fault.status, "reason": self.reason, "until": self.until or None}
        return replace(fault, status=SKIP, waiver=waiver)


@frozen
class Waivers:
    entries: tuple[Waiver, ...] = ()
    error: str = ""  # why the node's file waives nothing

    @property
    def in_force(self) -> list[str]:
        return [each.id for each in self.entries if not each.expired]

    def applied(self, findings: Iterable[Finding]) -> list[Finding]:
        """The findings, with each waived fault as skipped. Whatever judges a node by its findings calls this first."""
        by_id = {each.id: each for each in self.entries}
        return [
            by_id[each.id].applied(each) if each.id in by_id and each.status in (FAIL, WARN) else each
            for each in findings
        ]


def verdict(findings: Iterable[Finding | Outcome]) -> str:
    statuses = {finding.status for finding in findings}
    return next((status for status in (FAIL, WARN) if status in statuses), PASS)


def limits(findings: Sequence[Finding]) -> Finding | None:
    """The finding that names the machines which an image's verdict does not hold for."""
    return next((each for each in findings if each.id == LIMITS and each.fix), None)


def report(findings: Sequence[Finding]) -> dict[str, Any]:
    listed = [{**asdict(finding), "evidence": list(finding.evidence)} for finding in findings]
    for each in listed:
        del each["unrelated"]
        if not each["waiver"]:
            del each["waiver"]
    limited = limits(findings)
    exceptions = {"limits": list(limited.evidence)} if limited else {}
    return {"schema": SCHEMA, "status": verdict(findings), **exceptions, "findings": listed}


def failures(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.status == FAIL]


def shortened(lines: Sequence[str], most: int = 16) -> list[str]:
    """Evidence that says how much of it is left out."""
    return [*lines[:most], f"and {len(lines) - most} more"] if len(lines) > most else list(lines)
