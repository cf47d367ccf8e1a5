"""Tells causes from their effects, by what each check declares and by what the evidence rules out."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from typing import Any, Mapping, Sequence

from .check import DECLARED, Link
from .finding import FAIL, PASS, SKIP, WARN, Finding

RANK = {FAIL: 0, WARN: 1, SKIP: 2, PASS: 3}


def weighed(state: Any, findings: Sequence[Finding]) -> list[Finding]:
    """The findings, each fault with the others that the evidence rules out as its cause."""
    faults = [each for each in findings if each.status in (FAIL, WARN)]

    def weigh(effect: Finding) -> Finding:
        follows = DECLARED[effect.id].follows_if
        if not follows or effect.status not in (FAIL, WARN):
            return effect
        unrelated = (cause.id for cause in faults if not follows(state, Link(cause, effect, faults)))
        return replace(effect, unrelated=tuple(unrelated))

    return list(map(weigh, findings))


def _reach(start: str, found: Mapping[str, Finding]) -> dict[str, int]:
    """Id -> steps from `start`, for the faults that follow from it.

    A fault that was looked for and is absent passes nothing on. Past one that was not looked for, the evidence must
    still link the last fault that was seen to the next.
    """
    steps: dict[str, int] = {}
    pending, visited = [(start, start, 0)], set()
    while pending:
        current, last_seen, depth = pending.pop(0)
        for name in DECLARED[current].explains if current in DECLARED else ():
            effect = found.get(name, Finding(name, SKIP, ""))
            if effect.status == PASS or last_seen in effect.unrelated or (name, last_seen) in visited:
                continue
            visited.add((name, last_seen))
            if effect.status != SKIP:
                steps.setdefault(name, depth + 1)
            pending.append((name, last_seen if effect.status == SKIP else name, depth + 1))
    steps.pop(start, None)
    return steps


def _worst(findings: Sequence[Finding]) -> dict[str, Finding]:
    return {each.id: each for each in sorted(findings, key=lambda each: -RANK[each.status])}


def effects(findings: Sequence[Finding]) -> dict[str, dict[str, int]]:
    """The id of each fault that is present -> those that follow from it, and in how many steps."""
    worst = _worst(findings)
    return {
        cause: {
            effect: steps
            for effect, steps in _reach(cause, worst).items()
            # A warning says that things still work, so it accounts for no failure.
            if RANK[worst[cause].status] <= RANK[worst[effect].status]
        }
        for cause in (each.id for each in findings if each.status in (FAIL, WARN))
    }


def _causes(findings: Sequence[Finding]) -> dict[str, str]:
    """The id of each effect -> that of the nearest fault that explains it and is itself explained by none."""
    worst, following = _worst(findings), effects(findings)
    roots = [each for each in following if not any(each in found for found in following.values())]
    causes = {}
    for effect in following:
        if candidates := [root for root in roots if effect in following[root]]:
            causes[effect] = min(candidates, key=lambda root: (RANK[worst[root].status], following[root][effect]))
    return causes


def arranged(findings: Sequence[Finding]) -> list[Finding]:
    """All findings, with `caused_by` set: the causes, worst and widest first, then their effects, then the rest."""
    causes = _causes(findings)
    width = Counter(causes.values())

    def place(finding: Finding) -> tuple[int, ...]:
        if finding.status not in (FAIL, WARN):
            return (2,)
        return (bool(finding.caused_by), RANK[finding.status], -width[finding.id])

    marked = (
        replace(each, caused_by=causes.get(each.id, "") if each.status in (FAIL, WARN) else "") for each in findings
    )
    return sorted(marked, key=place)


def leading(findings: Sequence[Finding]) -> list[Finding]:
    """The failures and warnings that no other one explains, worst first."""
    return [each for each in arranged(findings) if each.status in (FAIL, WARN) and not each.caused_by]
