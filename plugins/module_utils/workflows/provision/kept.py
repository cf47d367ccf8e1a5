"""The values that a role's variables have when a run leaves them out, and the record that holds them."""

from __future__ import annotations

import json
from typing import Any, Mapping

from ...base import changes, records
from ...base.plan import Plan
from ...base.redact import scrubbed
from ...system.role_variables import Context, RoleVariables, Values


def _former(role: str, declared: RoleVariables, on_record: Mapping[str, Mapping[str, Any]]) -> Values | None:
    if role not in on_record:
        return None
    return {name: value for name, value in on_record[role].items() if name in declared.recorded}


def recorded(role: str, declared: RoleVariables, context: Context) -> Values:
    """What earlier runs were told, by the role's record or else by the node's files."""
    found = _former(role, declared, context.records)
    return declared.unrecorded(context) if found is None else found


def earlier(role: str, declared: RoleVariables, context: Context) -> Values:
    """The role's variables that this run leaves out and that are not at their defaults."""
    found = declared.in_force(context, recorded(role, declared, context))
    left_out = (name for name in declared.kept if name in found and name not in context.given)
    return {name: found[name] for name in left_out if found[name] != context.defaults[name]}


def _may_be_recorded(name: str, value: Any) -> bool:
    return not name.endswith("_url") or (bool(value) and scrubbed(str(value)) == value)


def record(role: str, declared: RoleVariables, context: Context, variables: Values, plan: Plan) -> list[changes.Change]:
    """The change that the role's record needs, if any. `variables` are those that the plan was made from."""
    if not declared.recorded:
        return []
    path, former = records.VARIABLES.format(role=role), _former(role, declared, context.records)
    unusual = (name for name in declared.recorded if variables[name] != context.defaults[name])
    recordable = {name: variables[name] for name in unusual if _may_be_recorded(name, variables[name])}
    told = declared.to_record(plan, variables, recordable, former)
    if told is None:
        return []
    if not told and not declared.always_recorded:
        return [] if former is None else [changes.RemoveFile(path)]
    text = json.dumps({"schema": records.VARIABLES_SCHEMA, "variables": told}, indent=2, default=str) + "\n"
    return [] if json.loads(text)["variables"] == former else [changes.WriteFile(path, text)]


def explained(refusal: str, left_out: Mapping[str, Any], defaults: Mapping[str, Any]) -> str:
    """The refusal, with the origin of each variable in it that this run's inventory does not have."""
    named = [name for name in left_out if name in refusal and not name.endswith("_enabled")]
    hints = (
        f" {name} is {json.dumps(left_out[name])} from an earlier run. "
        f"To undo that, set it to {json.dumps(defaults[name])}."
        for name in named
    )
    return refusal + "".join(hints)
