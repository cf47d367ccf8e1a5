"""The declaration of a concern: one subject of a GPU node, such as the driver or MIG."""

from __future__ import annotations

from types import ModuleType
from typing import TYPE_CHECKING, Any, Callable, Collection, Mapping, Protocol, Sequence, TypeVar

from .finding import Finding
from .host import Host

if TYPE_CHECKING:
    from .actions import Action
    from .shown import Adoption, Description

CheckModules = Sequence[ModuleType]


class Activator(Protocol):
    """An activation under way, as a concern sees it. A stage is a function from the state to a list of steps."""

    state: Any
    plans: Mapping[str, Mapping[str, Any]]  # this run's, by concern, as plain data
    worst_case: bool  # no plan is known yet, so take every step that one could ask for

    def run(self, *stages: Callable[[Any], Sequence[Any]]) -> None:
        """Takes the steps of each stage, and reads the state again."""

    def run_unless(self, harm: Callable[[Any], str], stage: Callable[[Any], Sequence[Any]]) -> None:
        """Runs the stage, unless `harm` names work that it would end."""

    def ask_smi(self) -> None:
        """Puts nvidia-smi's report into the state."""


class Concern:
    """Each folder of `concerns/` has a subclass in its `concern.py`, and `registry/concerns.py` lists them."""

    name: str  # that of its folder
    role = ""  # the role that changes it; a concern that only diagnoses has none
    # The concerns that are planned and set up before this one. It may import no others.
    requires: tuple[str, ...] = ()
    summary_label = ""  # of its line in the doctor's report
    in_provision = True  # whether the playbook `provision` runs its role, and offers the role's name as a tag
    needs_gpu = True  # if not, its role alone also serves a host that has none, such as a login node
    # For a node with no record of the role's variables: a name, the file that shows its value, and a pattern for it.
    shown_variables: tuple[tuple[str, str, str], ...] = ()

    # Whether it is off until asked for, and then keeps its config on the node, in /etc/gpunode/NAME.json.
    optional = False
    boot_unit = ""  # its step in the boot chain, between gpunode-ready.service and gpunode-ready.target
    target_requires = False  # whether the GPUs are not ready unless that step succeeds
    owns_target = False  # whether that service and the target are its own
    # The concerns whose units start before its own. That is not the order of the plans: settings depend on MIG's
    # plan, and a boot restores them first.
    starts_after: tuple[str, ...] = ()

    # The activation calls these in turn, each for all concerns in the order of `starts_after`.

    def before_reload(self, activation: Activator) -> None:
        """Stops what systemd's reload would leave failed."""

    def start_daemons(self, activation: Activator) -> None:
        """Starts what must run before the GPUs are used. The driver is loaded, and the device nodes are there."""

    def with_gpus(self, activation: Activator) -> None:
        """Takes the steps that go by nvidia-smi's report."""

    def blocks_gpus(self, state: Any) -> bool:
        """Whether jobs cannot use the GPUs although they answer."""
        return False

    def after_start(self, activation: Activator) -> None:
        """Takes the steps that are due whether or not the GPUs came up."""

    def needs_smi(self, state: Any) -> bool:
        """Whether `reboot_reasons` needs nvidia-smi's report of a node that did not come up."""
        return False

    def reboot_reasons(self, state: Any) -> list[str]:
        """What only a reboot will put into effect."""
        return []

    def restore_actions(self, state: Any) -> list[Action]:
        """What its step of the boot chain does to the GPUs, for a run that starts it and declares nothing itself."""
        return []

    def once_installed(self, state: Any, installed: Mapping[str, Any]) -> Any:
        """For check mode, the state with what its modules have said they would install. `installed` is by concern."""
        return state

    def in_effect(self, host: Host, state: Any) -> Mapping[str, Any] | None:
        """For an optional concern whose tasks would do and say nothing for its stored config, the facts that they set.

        Otherwise None or NodeError, and the tasks run. The state is whole, and the activation has nothing to do.
        """
        return None

    # An upgrade stops the concerns' units against the order of `starts_after`, and starts them along it.

    def units_to_stop(self, state: Any) -> Sequence[str]:
        """The units that make way for a change of driver, in the order to stop them in."""
        return [self.boot_unit] if self.boot_unit else []

    def unmanaged_units(self, state: Any) -> Sequence[str]:
        """The daemons that the activation waits for and does not start, since no role has set them up."""
        return []

    def follow_driver(self, host: Host, state: Any) -> list[str]:
        """Brings its boot files in step with the driver that an upgrade has put in place. Returns what was done."""
        return []

    def await_unmanaged(self, host: Host, state: Any, started: Collection[str]) -> None:
        """Waits until those of them that were started do their work."""

    def units_to_restart(self, state: Any, ran: Collection[str]) -> Sequence[str]:
        """The units to start once the activation is done, given those that ran before the upgrade."""
        return [unit for unit in self.units_to_stop(state)[::-1] if unit in (*ran, *state.systemd.own_units)]

    def driver_faults(self, state: Any) -> Sequence[Finding]:
        """Why no job could use the driver now, on a node that a refused upgrade has left as it was."""
        return []

    def after_upgrade(self, host: Host, state: Any) -> None:
        """Has an optional concern prove that its stored config is in force again."""

    def uninstall(self, removal: Any) -> None:
        """Declares what it has on the node besides marked files and records, and which of those must stay.

        `system/steps/apply/removal.py` has the type. It changes nothing, and may raise NodeError to refuse.
        """

    def checks(self) -> CheckModules:
        """The modules that define its checks, the most basic first."""
        return []

    def probes(self, context: Any) -> Sequence[Any]:
        """The probes that fill its fields of the state. `system/probe.py` has their types."""
        return []

    def summary(self, state: Any) -> str:
        """Its line at the top of the doctor's report, if it has a `summary_label`. Empty where it is not set up."""
        return ""

    def traits(self) -> Mapping[str, Callable[[Any], str | None]]:
        """What a fleet's nodes are compared by, each from the state. None is for what is unknown or does not apply."""
        return {}

    def after_diagnosis(self, host: Host, state: Any) -> None:
        """Keeps under /run what a later diagnosis of this boot compares with."""

    # For `gpunode show`, on any node. Both may raise NodeError to say what could not be seen.

    def describe(self, host: Host, state: Any) -> Description | None:
        """What the node has of it."""
        return None

    def adopt(self, host: Host, state: Any) -> Adoption | None:
        """The variables with which a run changes none of that."""
        return None


class _Named(Protocol):
    @property
    def name(self) -> str:
        """What others call it when they must come after it."""


Named = TypeVar("Named", bound=_Named)


def in_order(
    listed: Sequence[Named], earlier: Callable[[Any], Sequence[str]] = lambda concern: concern.requires
) -> tuple[Named, ...]:
    """Each concern or probe after those that `earlier` names for it, and otherwise as listed."""
    placed: dict[str, Named] = {}
    while waiting := [each for each in listed if each.name not in placed]:
        ready = next((each for each in waiting if placed.keys() >= set(earlier(each))), None)
        if ready is None:
            names = ", ".join(each.name for each in waiting)
            raise ValueError(f"These require each other, or one that is not listed: {names}")
        placed[ready.name] = ready
    return tuple(placed.values())
