"""How a role's variables outlast a run: one that is left out keeps what an earlier run was told."""

from __future__ import annotations

from typing import Any, Dict, Mapping

from ..base import values
from ..base.errors import NodeError
from ..base.frozen import frozen
from ..base.redact import MASK
from ..node_state import State

Values = Dict[str, Any]


@frozen
class Context:
    """What there is to go by when a role's variables are worked out for one node."""

    state: State
    records: Mapping[str, Mapping[str, Any]]  # by role
    shown: Mapping[str, Any]  # the values that our own files show: see `Concern.shown_variables`
    given: Mapping[str, Any]  # the role's variables that this run sets
    defaults: Mapping[str, Any]


def names(role: str, suffixes: str) -> tuple[str, ...]:
    return tuple(f"{role}_{each}" for each in suffixes.split())


def mirror(role: str, url: str) -> Values:
    """The repository that our own source file names, since no record holds an address with a token in it."""
    # The facts hide a token. Given no address, the node reads it from that file itself.
    return {f"{role}_repository_url": "" if MASK in url else url} if url else {}


class RoleVariables:
    """A concern's `plan.py`, or its `variables.py`, may have a subclass `Variables`. Without one, nothing is kept."""

    recorded: tuple[str, ...] = ()  # kept in the role's record; never consent, nor what may hold a secret
    stored: tuple[str, ...] = ()  # kept in a file that the boot reads anyway
    always_recorded = False  # an empty record is written too, so that `unrecorded` is not asked again
    borrows: tuple[str, ...] = ()  # the concerns whose kept variables its plan reads as well
    extends: tuple[str, ...] = ()  # and those whose variables it reads all
    files: tuple[str, ...] = ()  # those that name a file on the controller, whose text the plan gets as NAME_text
    for_tasks: tuple[str, ...] = ()  # those that only the role's tasks read
    not_a_request: tuple[str, ...] = ()  # they say how an optional concern is changed, and do not ask for it
    switch = ""  # while this variable has the role off, no other is even read: they may be meant for another role

    @property
    def kept(self) -> tuple[str, ...]:
        return self.recorded + self.stored

    def extras(self, play: Mapping[str, Any]) -> Values:
        """What the plan needs of the play beyond the role's own variables."""
        return {}

    def under_old_names(self, play: Mapping[str, Any]) -> Values:
        """The kept variables that the play gives under the names of NVIDIA's roles. The plan refuses a bad value."""
        return {}

    def image_defaults(self, told: Values, play: Mapping[str, Any]) -> Values:
        """The defaults that differ in an image."""
        return {}

    def unrecorded(self, context: Context) -> Values:
        """The variables of a node that has no record, as its files show them. Release 1.0.0 wrote no records."""
        return dict(context.shown)

    def in_force(self, context: Context, found: Values) -> Values:
        """Corrects what was recorded or found by what the node has now."""
        return found

    def to_record(self, plan: Any, variables: Values, told: Values, former: Values | None) -> Values | None:
        """What the record is to hold, given the recorded variables that differ from their defaults. None leaves it."""
        return told


class SwitchedVariables(RoleVariables):
    """Those of a role that only its `switch` turns on. Its plan has a `config` while it is on."""

    def to_record(self, plan: Any, variables: Values, told: Values, former: Values | None) -> Values | None:
        return {**told, self.switch: True} if plan.config else {}


class OptionalVariables(RoleVariables):
    """Those of an optional concern, which count only while the node has the concern and the run asks for it."""

    concern: str
    role: str

    def from_config(self, config: Values) -> Values:
        """The variables, without their prefix, that the stored config has."""
        return {}

    def _is_asked_for(self, given: Mapping[str, Any]) -> bool:
        enabled = f"{self.role}_enabled"
        wanted = values.switch(enabled, given.get(enabled))
        return wanted if wanted is not None else any(name not in (enabled, *self.not_a_request) for name in given)

    def in_force(self, context: Context, found: Values) -> Values:
        config = context.state.stored_config(self.concern)
        if not config or not self._is_asked_for(context.given):
            return {}
        try:
            stored = self.from_config(config)
        except (NodeError, KeyError, TypeError):  # a damaged config is rewritten
            stored = {}
        return {**found, **{f"{self.role}_{name}": value for name, value in {**stored, "enabled": True}.items()}}
