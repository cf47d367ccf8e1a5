"""Makes a concern's plan on the controller, from a play's variables and what the node keeps of earlier runs."""

from __future__ import annotations

import contextlib
import json
from functools import lru_cache
from typing import Any, Callable, Mapping

from ansible.module_utils.common.yaml import yaml_load

from ..module_utils.catalog import kept
from ..module_utils.errors import NodeError, crash
from ..module_utils.plans import kept as kept_plans
from . import facts
from .concerns import PLANS, ROLE_OF
from .rendering import ROLES

# What a concern reads of another role's variables.
BORROWED = {"driver": kept.FABRIC, "fabric_packages": kept.FABRIC, "dcgm": kept.DRIVER}


@lru_cache(None)
def options(role: str) -> dict[str, Any]:
    specs = yaml_load((ROLES / role / "meta/argument_specs.yml").read_bytes())
    return dict(specs["argument_specs"]["main"]["options"])


def defaults(role: str) -> dict[str, Any]:
    return {name: option.get("default") for name, option in options(role).items()}


def _with_structures(role: str, variables: Mapping[str, Any]) -> dict[str, Any]:
    """`-e name=value` gives text, and Ansible's validation lets JSON text through for a mapping or a list."""
    typed = dict(variables)
    for name, option in options(role).items():
        value = typed.get(name)
        if option["type"] in ("dict", "list") and isinstance(value, str) and value.lstrip().startswith(("{", "[")):
            with contextlib.suppress(ValueError, RecursionError):  # the plan then names the variable
                value = typed[name] = json.loads(value)
        # Ansible also lets `a=b` through, which only modprobe's options give a meaning.
        if option["type"] == "dict" and value and not isinstance(value, Mapping) and role != kept.MODULES:
            raise NodeError(f"{name} must be a mapping of names to values. With -e, give it as JSON.")
    return typed


class Planner:
    """For one node. `template` evaluates the play's variables."""

    def __init__(self, task_vars: Mapping[str, Any], template: Callable[[Any], Any]) -> None:
        found = task_vars["ansible_facts"]["gpunode"]
        self._task_vars, self._template = task_vars, template
        # The doctor's facts lack `kept`. Only the seal, which keeps no variable, is planned from those.
        self._state, self._kept = facts.restore(found), found.get("kept")

    def given(self, role: str, names: Any = None) -> dict[str, Any]:
        """A kept variable has no entry in the role's defaults, so it is among these only if the user has set it."""
        there = (name for name in names or options(role) if name in self._task_vars)
        return dict(self._template({name: self._task_vars[name] for name in there}))

    def _kept_variables(self, role: str, passed: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """All of the role's kept variables, and those among them that come from an earlier run."""
        names = kept.variables(role)
        if not names:
            return {}, {}
        given = {**kept_plans.from_old_switches(role, passed.get("legacy", {})), **self.given(role, names)}
        usual = defaults(role)
        others = {name: passed[name] for name in usual if name in passed and passed[name] != usual[name]}
        earlier = kept_plans.earlier(role, self._state, self._kept, {**others, **given}, usual)
        told = {**earlier, **given}
        if passed.get("image"):
            usual.update(kept_plans.for_image(told, self._template(self._task_vars.get("image_seal_keep"))))
        return {**{name: usual[name] for name in names}, **told}, earlier

    def plan(self, concern: str, passed: Mapping[str, Any]) -> dict[str, Any]:
        """`passed` has the shared variables, and those of the role that are not kept."""
        role, lender = ROLE_OF[concern], BORROWED.get(concern)
        own, earlier = self._kept_variables(role, passed)
        borrowed = self._kept_variables(lender, {})[0] if lender else {}
        variables = _with_structures(role, {**passed, **borrowed, **own})
        try:
            planned = PLANS[concern](self._state, variables)
        except NodeError as error:
            raise NodeError(kept_plans.explained(str(error), earlier, defaults(role))) from error
        except Exception as error:
            raise NodeError(f"The variables of the role {role} could not be planned: {crash(error)}") from error
        if concern == "fabric_packages" or planned.get("skip"):
            return planned
        image = planned.get("shared", variables)["image"]
        record = kept_plans.record(role, self._kept, variables, defaults(role), planned, image)
        # The record goes first: a run that is cut short is then finished by one with no variables.
        return {**planned, "files": [*record, *planned.get("files", ())]} if role in kept.RECORDED else planned
