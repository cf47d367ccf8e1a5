"""The roles' argument specs: their options, their defaults and their validation.

Ansible validates a role that is used alone, and compares `choices` exactly. So the specs list each choice in lower
case, capitalised and in upper case. It also refuses null for an option that has a `default`, so an option that takes
null has none.
"""

from __future__ import annotations

from functools import lru_cache
from pathlib import Path
from typing import Any, Mapping

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible.module_utils.common.yaml import yaml_load

from ..module_utils.base import values
from ..module_utils.base.errors import NodeError

ROLES = Path(__file__).parents[2] / "roles"


@lru_cache(None)
def options(role: str) -> dict[str, Any]:
    specs = yaml_load((ROLES / role / "meta/argument_specs.yml").read_bytes())
    return dict(specs["argument_specs"]["main"]["options"])


def choices(option: Mapping[str, Any]) -> list[str]:
    """An option's choices, each in one spelling."""
    return list(dict.fromkeys(values.text(each).lower() for each in option.get("choices", ())))


def _default(option: Mapping[str, Any]) -> Any:
    if "default" in option:
        return option["default"]
    if "choices" in option:
        return option["choices"][0]
    return [] if option["type"] == "list" else ""


def defaults(role: str) -> dict[str, Any]:
    """Each option's default. Where the spec has none, that is its first choice, or else an empty value."""
    return {name: _default(option) for name, option in options(role).items()}


def validate(role: str, given: Mapping[str, Any]) -> None:
    """Refuse what Ansible would refuse of the role alone, but take a choice in any letter case and with blanks."""
    spec = {name: dict(option) for name, option in options(role).items() if name in given}
    arguments = {name: given[name] for name in spec}
    for name, option in spec.items():
        if "choices" not in option:
            continue
        if values.text(given[name]).lower() in choices(option):
            arguments[name] = values.text(given[name]).lower()
        else:  # The refusal then lists each choice once.
            option["choices"] = list(filter(None, choices(option)))
    if errors := ArgumentSpecValidator(spec).validate(arguments).error_messages:
        raise NodeError("\n".join([f"Validation of the arguments of {role} failed:", *errors]))
