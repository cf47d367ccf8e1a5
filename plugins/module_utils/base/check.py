"""A check: a function that looks for one fault, with all that the doctor and the docs know about it."""

from __future__ import annotations

import inspect
from enum import IntEnum
from types import ModuleType
from typing import Any, Callable, NamedTuple, Sequence

from .finding import Finding, Outcome
from .frozen import frozen


class Needs(IntEnum):
    """What a check looks at. That decides where it runs, and the doctor lists its findings in this order."""

    FILES = 1  # of a node or an image; a reboot mends no such fault
    GPUS = 2  # a running node that has a GPU
    NEXT_BOOT = 3  # `state.next_boot`, which is the check's second argument
    IMAGE = 4


class Rank(IntEnum):
    """Findings with the same needs are listed by this, and then by concern."""

    BASIC = 1
    USUAL = 2
    SYMPTOM = 3


class Link(NamedTuple):
    """Two faults that are present, of which the first may have caused the second."""

    cause: Finding
    effect: Finding
    faults: Sequence[Finding]  # all that are present


@frozen
class Check:
    id: str
    function: Callable[..., Any]
    needs: Needs = Needs.GPUS
    rank: Rank = Rank.USUAL
    takes_image: bool = False  # its second argument says whether the machine is checked as an image
    finds_lost_gpus: bool = False  # a failure counts even when no GPU is left on the bus
    needs_gpu: bool = True  # if not, its verdict counts also on a host that has none, such as a login node
    conclusive: bool = False  # a fault that it saw is there, whatever else the user may not read
    skip_on_node: Callable[[Any], str] | None = None  # why a running node is not asked this about its next boot
    latent: bool = False  # alone, a failure keeps no job from the GPUs before the next boot
    blocks_run: bool = True  # a failure fails provision, bake and upgrade
    blocks_ready: bool = False  # `gpunode wait` waits for a failure to end
    shown_by_wait: bool = False  # a failure tells why `gpunode wait` gave up
    drains_node: bool = True  # `gpunode slurm-health` drains the node for a failure
    mended_by: str = ""  # a pattern for the start of a run's action that ends the fault, such as "load the driver"
    # For a check that also finds faults which that action leaves. It gets the state, the finding and the action.
    mended_if: Callable[[Any, Finding, str], bool] | None = None
    explains: Sequence[str] = ()  # the ids of the faults that can follow directly from this one
    follows_if: Callable[[Any, Link], bool] | None = None  # whether the evidence ties this fault to a possible cause
    seen_as: Sequence[str] = ()  # the symptoms or errors that users meet

    @property
    def description(self) -> str:
        return " ".join((inspect.getdoc(self.function) or "").split())

    def __call__(self, *arguments: Any) -> Finding:
        outcome: Outcome = self.function(*arguments)
        return outcome.named(self.id)


# Every check that has been imported, by id.
DECLARED: dict[str, Check] = {}


def check(id: str, **metadata: Any) -> Callable[[Callable[..., Any]], Check]:
    """Declares a check. The function returns an Outcome, and its docstring describes the fault for the docs."""

    def declare(function: Callable[..., Any]) -> Check:
        DECLARED[id] = Check(id, function, **metadata)
        return DECLARED[id]

    return declare


def declared_in(*modules: ModuleType) -> list[Check]:
    """The checks that these modules define, in the order of their source."""
    return [each for module in modules for each in DECLARED.values() if each.function.__module__ == module.__name__]
