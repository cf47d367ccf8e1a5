"""Causes before their effects."""

import pytest

from plugins.module_utils.base import causes
from plugins.module_utils.base.check import Check
from plugins.module_utils.base.finding import Finding
from plugins.module_utils.base.report import problems

GRAPH = {"a": "b", "b": "cd", "c": "", "d": "", "x": "d", "lone": ""}


@pytest.fixture(autouse=True)
def small_graph(monkeypatch):
    monkeypatch.setattr(
        causes, "DECLARED", {name: Check(name, print, explains=tuple(each)) for name, each in GRAPH.items()}
    )


def findings(text):
    return [Finding(*each.split(":"), "It is so.", ["seen"], "Mend it.") for each in text.split()]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("c:fail b:fail a:fail", "a c<a b<a"),
        ("c:fail b:skip a:fail", "a c<a b"),
        ("c:fail a:fail", "a c<a"),
        ("c:fail b:pass a:fail", "c a b"),
        ("b:warn c:fail d:warn", "c b d<b"),
        ("a:fail b:warn c:fail", "a c<a b<a"),
        ("a:fail b:skip x:fail d:fail", "x a d<x b"),
        ("x:warn a:fail d:warn", "a x d<a"),
        ("lone:pass unknown:warn x:skip c:fail", "c unknown lone x"),
    ],
    ids=[
        "a chain",
        "through a skipped link",
        "through a link that was not checked",
        "not through an absent fault",
        "a warning hides no failure",
        "a failure reaches through a warning",
        "the nearest cause, and the widest first",
        "the worst cause",
        "the rest keep their order",
    ],
)
def test_order_and_causes(given, expected):
    found = causes.arranged(findings(given))
    assert " ".join(f"{each.id}<{each.caused_by}".rstrip("<") for each in found) == expected
    assert causes.arranged(found) == found


def test_leading_is_the_causes_alone():
    assert [each.id for each in causes.leading(findings("lone:warn c:fail b:fail x:skip a:pass"))] == ["b", "lone"]


def test_the_text_has_effects_in_a_line_under_their_cause():
    assert problems(findings("c:warn lone:warn b:fail")) == [
        "FAIL b: It is so.",
        "     - seen",
        "     Fix: Mend it.",
        "     Effect: WARN c: It is so.",
        "WARN lone: It is so.",
        "     - seen",
        "     Fix: Mend it.",
    ]
