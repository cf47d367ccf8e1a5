"""What a concern's `plan` function decides: the files to change, and what else the run must do for it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Sequence

from .changes import Change

# The phases in which a role can have tasks of its own, in `tasks/PHASE.yml`.
PHASES = ("preflight", "before_driver", "driver", "prepare", "configure", "finish")


@dataclass(frozen=True)
class RunNeeds:
    """What a plan asks of the run. The first six say whether the role's tasks of that phase have work."""

    preflight: bool = False  # try on the node, with no change, what the facts cannot tell
    before_driver: bool = False
    driver: bool = False
    prepare: bool = False  # install packages or stop a service, before the plan's files are written
    configure: bool = False  # change the GPUs or the engines, once the driver is up
    finish: bool = False  # after the readiness target, and after a reboot

    command: bool = True  # the `gpunode` command and the unit that makes the device nodes
    activation: bool = True
    # Its tasks only put the stored config into effect, so they are spared where `Concern.in_effect` finds it so.
    as_stored: bool = False
    inert: bool = False  # its files are in effect once written, so by themselves they call for no activation
    holds_target: bool = False  # the readiness target must not start before `configure`
    second_plan: bool = False  # `prepare` installs packages, whose units the files depend on
    final: bool = False  # a change of driver leaves it as it is: until a reboot, nvidia-smi may not answer
    concerns: Sequence[str] = ()  # others that a role used alone brings with it
    drain: bool = False  # the node is to be drained, or an earlier run has left it so. Its `finish` then goes last
    ends_run: bool = False  # no later concern is planned, and nothing is verified

    @classmethod
    def of_boot_step(cls, in_use: bool, **others: Any) -> RunNeeds:
        """For an optional concern with a unit in the boot chain, which costs nothing until it is in use."""
        return cls(command=in_use, activation=in_use, holds_target=in_use, **others)


@dataclass(frozen=True)
class Plan:
    """A concern whose role has tasks of its own adds the fields that they read."""

    files: Sequence[Change] = ()  # in the order of writing
    notes: Sequence[str] = ()

    def needs(self) -> RunNeeds:
        return RunNeeds()

    def provides(self) -> dict[str, Any]:
        """Further variables for the plans of the concerns that require this one."""
        return {}

    def for_activation(self) -> dict[str, Any]:
        """What the concern's activation steps get to know of the plan. The node logs it, so it holds no secret."""
        return {}
