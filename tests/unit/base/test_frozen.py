"""`@frozen` against Python's own frozen dataclass."""

import copy
import dataclasses
import pickle
from dataclasses import asdict, astuple, field, replace

import pytest

from plugins.module_utils.base.finding import Finding
from plugins.module_utils.base.frozen import frozen


def classes(decorator):
    @decorator
    class Base:
        name: str
        size: int = 1
        kind: str = field(default="base", init=False)
        items: list = field(default_factory=list, compare=False)

    @decorator
    class Derived(Base):
        secret: str = field(default="", repr=False)

    @decorator
    class Worded:
        name: str

        def __repr__(self):
            return self.name

    return Base, Derived, Worded


USES = {
    "by position": lambda base, derived, worded: astuple(derived("a", 2, [3], "s")),
    "by name": lambda base, derived, worded: asdict(derived(secret="s", size=2, name="a")),
    "defaults": lambda base, derived, worded: (astuple(base("a")), base("a").items is base("a").items),
    "missing": lambda base, derived, worded: base(size=2),
    "too many": lambda base, derived, worded: base("a", 2, [], "s"),
    "unknown": lambda base, derived, worded: base("a", secret="s"),
    "twice": lambda base, derived, worded: base("a", name="b"),
    "not for init": lambda base, derived, worded: base("a", kind="b"),
    "equal": lambda base, derived, worded: (base("a") == base("a", items=[1]), base("a") == base("b")),
    "another class": lambda base, derived, worded: (base("a") == derived("a"), worded("a") == ("a",)),
    "hash": lambda base, derived, worded: hash(derived("a", items=[1])),
    "repr": lambda base, derived, worded: (repr(derived("a", secret="s")), repr(worded("a"))),
    "replace": lambda base, derived, worded: asdict(replace(derived("a", 2), secret="s")),
    "assign": lambda base, derived, worded: setattr(base("a"), "name", "b"),
    "add": lambda base, derived, worded: setattr(base("a"), "other", "b"),
    "delete": lambda base, derived, worded: delattr(base("a"), "name"),
    "copy": lambda base, derived, worded: asdict(copy.deepcopy(derived("a", items=[1]))),
}


def outcome(use, decorator):
    try:
        return use(*classes(decorator))
    except (TypeError, dataclasses.FrozenInstanceError) as error:
        return type(error)


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_it_behaves_as_a_frozen_dataclass(use):
    assert outcome(use, frozen) == outcome(use, dataclasses.dataclass(frozen=True))


def test_an_instance_passes_between_processes():
    finding = Finding("a.b", "pass", "Well.", ["seen"])
    assert pickle.loads(pickle.dumps(finding)) == finding
