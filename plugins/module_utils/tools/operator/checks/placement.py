"""Kubernetes' rules for selectors and taints."""

from __future__ import annotations

from typing import Mapping

from ..state import NAME_FIELD, Node, Placement, Requirement, Selector, Taint

# Kubernetes sets these from a node's conditions.
CONDITION_TAINTS = "node.kubernetes.io/"


def holds(requirement: Requirement, labels: Mapping[str, str]) -> bool:
    value, operator = labels.get(requirement.key), requirement.operator
    if operator in ("Gt", "Lt"):
        try:
            difference = int(value or "") - int(requirement.values[0])
        except (ValueError, IndexError):
            return False
        return difference > 0 if operator == "Gt" else difference < 0
    met = value in requirement.values if operator in ("In", "NotIn") else value is not None
    return met == (operator in ("In", "Exists"))


def matches(selector: Selector, labels: Mapping[str, str]) -> bool:
    return all(holds(each, labels) for each in selector)


def unmet(placement: Placement, node: Node) -> list[Requirement]:
    """What the node lacks for the term that it comes closest to."""
    name = {NAME_FIELD: node.name}
    misses = (
        [each for each in term if not holds(each, name if each.key == NAME_FIELD else node.labels)]
        for term in placement.terms
    )
    return min(misses, key=len, default=[])


def untolerated(placement: Placement, node: Node) -> list[Taint]:
    return [
        taint
        for taint in node.taints
        if taint.effect != "PreferNoSchedule"
        and not any(
            each.key in ("", taint.key) and each.value in (None, taint.value) and each.effect in ("", taint.effect)
            for each in placement.tolerations
        )
    ]


def lasting(taints: list[Taint]) -> list[Taint]:
    return [each for each in taints if not each.key.startswith(CONDITION_TAINTS)]


def pinned_to(placement: Placement) -> str:
    """The node that a DaemonSet has made a pod for."""
    named = (each for term in placement.terms for each in term if (each.key, each.operator) == (NAME_FIELD, "In"))
    return next((each.values[0] for each in named), "")


def taint_text(taint: Taint) -> str:
    return f"{taint.key}={taint.value}:{taint.effect}" if taint.value else f"{taint.key}:{taint.effect}"


def selector_text(selector: Selector) -> str:
    return ", ".join(
        f"{each.key}={each.values[0]}"
        if each.operator == "In" and len(each.values) == 1
        else f"{each.key} {each.operator} {','.join(each.values)}".strip()
        for each in selector
    )
