"""Plans `provision`'s roles together, and says which of its steps a node can skip."""

from __future__ import annotations

from typing import Any, Callable, Dict

from . import rendering

Plan = Dict[str, Any]
# The concerns that only write files, in the order of writing.
WRITERS = ("modules", "persistenced", "fabric", "boot")
PARTS = ("mig", "settings", "mps", "gres", "dcgm")
CONCERNS = (*WRITERS, "toolkit", *PARTS)


def survey(plan: Callable[[str], Plan], node: Plan, driver: Plan, in_place: dict[str, Any]) -> dict[str, Any]:
    """`node` and `driver` are the plans that were made before, and `in_place` is that of the facts."""
    fabric_packages = plan("fabric_packages") if driver["source"] == "existing" else {}
    plans = {"fabric_packages": fabric_packages, **{each: plan(each) for each in (*WRITERS, "toolkit")}}
    # A part's plan builds on those before it. So this ends at the first that says anything, and their roles take over.
    parts = any(any(plan(each).values()) for each in PARTS)
    packages = bool(driver["work"] or driver["absent"] or fabric_packages.get("work"))
    toolkit, marks = plans["toolkit"], in_place.get("files", {})

    def differ(*planned: Plan) -> bool:
        return not all(rendering.is_in_place(entry, marks) for each in planned for entry in each["files"])

    due = {
        "driver": packages,
        "files": packages or differ(node, driver, *(plans[each] for each in WRITERS)),
        "toolkit": packages or bool(toolkit["install"] or toolkit["options"]) or differ(toolkit, toolkit["cdi"]),
        "parts": parts,
    }
    settled = not any(due.values()) and not toolkit["rehearsals"] and bool(in_place.get("activated"))
    return {"plans": plans, "due": due, "settled": settled}
