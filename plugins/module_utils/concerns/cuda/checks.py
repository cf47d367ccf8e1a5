"""The doctor's findings on libcuda: the host's own library path, and running containers."""

from __future__ import annotations

from typing import Sequence

from ...base.check import check
from ...base.finding import FAIL, PASS, SKIP, WARN, Outcome, shortened
from ...node_state import State
from . import remedy, rules
from .findings import explain, faults, loads, outcome
from .state import CALLER, Subject, Target

NO_DRIVER = "No driver is loaded."
MAX_NAMED = 10


def _evidence(subjects: Sequence[Subject], target: Target) -> list[str]:
    lines = [f"{each.name}: {explain(each, target)[0]}. {faults(each, target)[0][1].summary}" for each in subjects]
    return shortened(lines, MAX_NAMED)


def _fails(subject: Subject, target: Target) -> bool:
    """Whether it fails the node. The runtime's release is only an image's word, so that never does."""
    return any(each.status == FAIL and each.id != rules.TOO_NEW for __, each in faults(subject, target))


@check(
    "compat.host_library",
    explains=["health.cuda_failed"],
    seen_as=[
        "Error 803: system has unsupported display driver / cuda driver combination",
        "CUDA driver is a stub library",
    ],
)
def host_library(state: State) -> Outcome:
    """The host's library path leads to a libcuda that does not suit the driver, which is a warning when only the
    caller's environment does.
    """
    target = state.cuda.target
    if not target or state.cuda.host_unread:
        return outcome(SKIP, state.cuda.host_unread or NO_DRIVER)
    if state.driver.library_version not in ("", target.driver):
        return outcome(SKIP, "The driver's libraries are not those of the loaded module.")
    loading = [each for each in state.cuda.host if any(loads(each, target).values())]
    if not loading:
        return outcome(SKIP, "No libcuda is on the host's library path.")
    wrong = [each for each in loading if faults(each, target)]
    if not wrong:
        return outcome(PASS, "Programs on the host load a libcuda that suits the driver.")
    # A shell's own setting breaks that shell and no other.
    status = FAIL if any(_fails(each, target) and each.name != CALLER for each in wrong) else WARN
    summary = "Programs on the host load a libcuda that does not suit the driver."
    return outcome(status, summary, _evidence(wrong, target), remedy.fix(wrong[0], target))


@check(
    "compat.container_library",
    blocks_run=False,
    drains_node=False,
    seen_as=["CUDA_ERROR_SYSTEM_DRIVER_MISMATCH", "Error 804: forward compatibility was attempted on non supported HW"],
)
def containers(state: State) -> Outcome:
    """A running GPU container loads a libcuda that does not suit the driver."""
    target, unread = state.cuda.target, list(state.cuda.containers_unread)
    if not target:
        return outcome(SKIP, NO_DRIVER)
    wrong, broken = [], False
    for processes in state.cuda.containers:
        failing = [each for each in processes if any(fault.status == FAIL for __, fault in faults(each, target))]
        wrong += failing[:1]
        # An entrypoint may mend the path for its children and leave its own as it was.
        broken = broken or all(_fails(each, target) for each in processes)
    if wrong:
        summary = f"CUDA cannot work in {len(wrong)} of {len(state.cuda.containers)} running GPU containers."
        fix = f"For {wrong[0].name}:\n{remedy.fix(wrong[0], target)}"
        if len(wrong) > 1:
            fix += "\nFor the others, run `gpunode cuda-compat --pid PID`."
        return outcome(FAIL if broken else WARN, summary, _evidence(wrong, target) + unread, fix)
    if unread:
        return outcome(SKIP, "Not every container could be read.", unread[:MAX_NAMED])
    return outcome(PASS, f"No unsuitable libcuda in {len(state.cuda.containers)} running GPU containers.")
