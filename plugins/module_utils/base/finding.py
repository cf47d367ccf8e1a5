"""A finding, and the verdict on many."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any, Iterable, Sequence

PASS, WARN, FAIL, SKIP = "pass", "warn", "fail", "skip"
SCHEMA = 1
LIMITS = "image.limits"


@dataclass(frozen=True)
class Finding:
    id: str
    status: str
    summary: str
    evidence: Sequence[str] = ()
    fix: str = ""
    caused_by: str = ""  # set by causes.arranged, never by a check
    # The faults that the evidence rules out as this one's direct cause. It is not reported.
    unrelated: tuple[str, ...] = field(default=(), compare=False, repr=False)


@dataclass(frozen=True)
class Outcome:
    """What a check returns. With the check's id it becomes a finding."""

    status: str
    summary: str
    evidence: Sequence[str] = ()
    fix: str = ""

    def named(self, id: str) -> Finding:
        return Finding(id, self.status, self.summary, self.evidence, self.fix)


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
    limited = limits(findings)
    exceptions = {"limits": list(limited.evidence)} if limited else {}
    return {"schema": SCHEMA, "status": verdict(findings), **exceptions, "findings": listed}


def failures(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.status == FAIL]


def shortened(lines: Sequence[str], most: int = 16) -> list[str]:
    """Evidence that says how much of it is left out."""
    return [*lines[:most], f"and {len(lines) - most} more"] if len(lines) > most else list(lines)
