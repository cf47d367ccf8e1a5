"""The checks that the units of the next boot will all start, with a GPU or without, and in order."""

from __future__ import annotations

from collections import deque
from functools import partial
from typing import Mapping, Sequence

from ....base.check import Needs, check
from ....base.finding import FAIL, PASS, SKIP, WARN, Outcome
from ....node_state import State
from ....system.gpus.evidence import ONLY_IMAGES, without_driver
from ...driver.checks.driver import PROVISION
from ..state import NextBoot

NO_UNITS = "No unit of the boot has to do with the GPUs."
# Every service comes after the first two, and the last is the boot's end.
MILESTONES = ("sysinit.target", "basic.target", "multi-user.target")

# Declares a check of the next boot. Its fault harms no job before then.
boot_check = partial(check, needs=Needs.NEXT_BOOT, latent=True, skip_on_node=without_driver)


def cycle_through(ordering: Mapping[str, Sequence[str]], unit: str) -> list[str]:
    """The shortest chain of After= that leads from the unit back to it; empty when none does."""
    later: dict[str, str] = {}
    pending = deque([unit])
    while pending and unit not in later:
        current = pending.popleft()
        for earlier in ordering.get(current, ()):
            if earlier not in later and earlier != current:  # systemd ignores a unit's order after itself
                later[earlier] = current
                pending.append(earlier)
    if unit not in later:
        return []
    chain = [unit, later[unit]]
    while chain[-1] != unit:
        chain.append(later[chain[-1]])
    return chain[::-1]


@boot_check(
    "boot.ordering_cycle",
    conclusive=True,
    explains=["boot.not_ready"],
    seen_as=["Found ordering cycle on", "deleted to break ordering cycle"],
)
def ordering(state: State, boot: NextBoot) -> Outcome:
    """The boot's order has a cycle through a GPU unit, a consumer, or the `sysinit`, `basic` or `multi-user`
    target.
    """
    if not boot.ordering:
        return Outcome(SKIP, "There are no units to put in order.")
    watched = (*(each.name for each in boot.units), *state.systemd.consumers, *MILESTONES)
    cycles: dict[frozenset[str], list[str]] = {}
    for cycle in filter(None, (cycle_through(boot.ordering, unit) for unit in watched)):
        cycles.setdefault(frozenset(cycle), cycle)
    if not cycles:
        return Outcome(PASS, "The boot's order has no cycle through the GPUs' units or its main targets.")
    summary = "Units wait for each other, so systemd will drop one of them from the boot."
    evidence = [" after ".join(cycle) for cycle in cycles.values()]
    return Outcome(FAIL, summary, evidence, f"Remove one of these After= or Before= settings. {PROVISION}")


@boot_check(
    "boot.broken_unit",
    explains=["boot.failed_unit", "persistenced.not_running"],
    seen_as=["status=203/EXEC", "Service has more than one ExecStart= setting"],
)
def broken(state: State, boot: NextBoot) -> Outcome:
    """A GPU unit lacks its program or that program's interpreter, requires a unit that is masked or missing, or
    belongs to the boot order and is not enabled; or systemd refuses the settings of a GPU unit or a consumer.
    """
    if not boot.units:
        return Outcome(SKIP, NO_UNITS)
    evidence = [f"{each.name} is masked or not enabled" for each in boot.units if not each.enabled]
    evidence += [f"{each.name}: {lack}" for each in boot.units for lack in each.lacks]
    if not evidence:
        return Outcome(PASS, "The GPUs' units have their programs and what they require.")
    return Outcome(
        FAIL, "A GPU unit cannot start.", evidence, f"Correct the unit, or put back what is missing. {PROVISION}"
    )


@boot_check(
    "image.needs_gpu",
    skip_on_node=lambda __: ONLY_IMAGES,
    seen_as=["Unable to start service nvidia-persistenced"],
)
def needs_gpu(state: State, boot: NextBoot) -> Outcome:
    """A unit runs one of NVIDIA's programs with no condition, or `modules-load.d` loads the driver, which fails on a
    machine with no GPU (a warning).
    """
    evidence = [f"{each.name} runs {each.needs_gpu} with no condition" for each in boot.units if each.needs_gpu]
    evidence += [f"{path} has systemd-modules-load.service load the driver" for path in boot.loaded_blindly]
    if not evidence:
        return Outcome(PASS, "No unit is seen to run NVIDIA's programs without a condition.")
    fix = f"Give a unit of your own ConditionPathExists=/dev/nvidiactl. For NVIDIA's: {PROVISION}"
    return Outcome(WARN, "A unit will fail on a machine that has no GPU.", evidence, fix)


def _came_up(state: State) -> str:
    if state.has_driver and ("nvidia" in state.driver.loaded_modules or not state.own_gpus):
        return "The driver came up in this boot, or has no GPU to come up for."
    return without_driver(state)


@boot_check(
    "image.needs_network",
    skip_on_node=_came_up,
    seen_as=["Some instances of a good image boot with no driver"],
)
def needs_network(state: State, boot: NextBoot) -> Outcome:
    """A unit that loads the module or starts nvidia-persistenced runs `curl`, `aws` or the like, and is not after
    `network-online.target` (a warning).
    """
    evidence = [f"{each.name} runs {each.needs_network}" for each in boot.units if each.needs_network]
    if not evidence:
        return Outcome(PASS, "No unit is seen to use the network too early on the way to the driver.")
    fix = "Have it decide from sysfs, or give it Wants= and After=network-online.target."
    return Outcome(WARN, "A unit that brings the driver up may run before the network does.", evidence, fix)
