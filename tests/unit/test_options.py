"""The choices in the roles' specs agree with the plans, and `provision` validates as a role alone does."""

import re

import pytest

from plugins.module_utils.base import values
from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.workflows.upgrade import config as upgrade
from plugins.plugin_utils import options
from plugins.plugin_utils.planning import CONCERNS, PLANS
from plugins.plugin_utils.rollout import config as rollout
from tests.unit.builders import CHECKOUT, DEFAULTS, HEALTHY, SHARED, changed

STATE = changed(HEALTHY, platform={"architecture": "x86_64"})
WITH_CHOICES = {
    name: (role.name, option)
    for role in sorted(CHECKOUT.glob("roles/*"))
    for name, option in options.options(role.name).items()
    if "choices" in option
}
WORDS = {"nonsense", *values.SWITCH}.union(*(options.choices(option) for _, option in WITH_CHOICES.values()))


def refusal(name, value):
    """What the role's plan says against this value itself. It may refuse a known value for the node's sake."""
    role, _ = WITH_CHOICES[name]
    variables = {**DEFAULTS, **SHARED, "nvidia_dcgm_enabled": True, "slurm_gres_enabled": True, name: value}
    try:
        if role == "gpunode_upgrade":
            upgrade.read_config(variables)
            rollout.read(STATE, variables, True, [])
        else:
            PLANS[next(each.name for each in CONCERNS if each.role == role)](STATE, variables)
    except NodeError as error:
        return str(error) if re.match(rf"{name} is '.*', (which is not known|but must be)", str(error)) else ""
    return ""


@pytest.mark.parametrize("name", WITH_CHOICES)
def test_the_choices_are_what_the_plan_takes(name):
    listed = WITH_CHOICES[name][1]["choices"]
    offered = refusal(name, "nonsense").partition("Use one of: ")[2].rstrip(".").split(", ")
    words = WORDS.union(offered)
    tried = {None, *(spell(word) for word in words for spell in (str.lower, str.capitalize, str.title, str.upper))}
    assert {value for value in tried if not refusal(name, value)} == set(listed)


@pytest.mark.parametrize("name", WITH_CHOICES)
def test_null_is_a_choice_only_where_there_is_no_default(name):
    """ansible-core 2.16 would refuse it as no string, and later ones as no choice."""
    option = WITH_CHOICES[name][1]
    assert (None in option["choices"]) is ("default" not in option)


@pytest.mark.parametrize("policy", ["aDoPt", " replace\n"])
def test_provision_takes_any_letter_case_and_blanks(policy):
    given = {"nvidia_persistenced_on_conflict": policy}
    options.validate("nvidia_persistenced", given)
    assert given == {"nvidia_persistenced_on_conflict": policy}


def test_a_refusal_names_the_role_and_each_fault_with_each_choice_once():
    given = {"slurm_gres_on_conflict": "Ignore", "slurm_gres_restart": "perhaps", "slurm_gres_cores": None}
    with pytest.raises(NodeError) as refused:
        options.validate("slurm_gres", given)
    title, wrong_type, wrong_choice = str(refused.value).splitlines()
    assert title == "Validation of the arguments of slurm_gres failed:"
    assert "slurm_gres_restart" in wrong_type
    assert wrong_choice == "value of slurm_gres_on_conflict must be one of: fail, replace, got: Ignore"
    assert "Fail" in options.options("slurm_gres")["slurm_gres_on_conflict"]["choices"]
