"""The roles' documented defaults are their real ones."""

import re

import pytest
import yaml

from plugins.module_utils.base.plan import PHASES
from plugins.module_utils.workflows.provision.schedule import provisioned
from plugins.plugin_utils.options import defaults
from plugins.plugin_utils.planning import VARIABLES
from tests.unit.builders import CHECKOUT


@pytest.mark.parametrize("role", sorted((CHECKOUT / "roles").iterdir()), ids=lambda role: role.name)
def test_defaults_equal_the_argument_specs(role):
    """A kept variable stands there as a comment. Defined, it could never be left out."""
    documented = defaults(role.name)
    text = (role / "defaults/main.yml").read_text()
    assert yaml.safe_load(re.sub(r"(?m)^# (?=[a-z_]+: )", "", text)) == documented
    kept = VARIABLES[role.name].kept if role.name in VARIABLES else ()  # gpunode_uninstall is no concern's
    assert documented.keys() - (yaml.safe_load(text) or {}).keys() == set(kept)


def flattened(tasks):
    return [task for each in tasks for task in (each["block"] + each.get("always", []) if "block" in each else [each])]


def phases_of(tasks):
    return [
        each["ansible.builtin.import_role"].get("tasks_from") for each in tasks if "ansible.builtin.import_role" in each
    ]


@pytest.mark.parametrize("role", [each.role for each in provisioned()])
def test_a_role_alone_takes_the_phases_of_provision_that_it_has_tasks_for(role):
    of_provision = flattened(yaml.safe_load((CHECKOUT / "roles/gpunode_common/tasks/phases.yml").read_text()))
    folder = CHECKOUT / "roles" / role / "tasks"
    tasks = flattened(yaml.safe_load((folder / "main.yml").read_text()))
    taken, own = phases_of(tasks), {file.stem for file in folder.iterdir()} - {"main"}
    assert len(taken) == len(tasks)
    files = (each["ansible.builtin.import_tasks"] for each in of_provision if "ansible.builtin.import_tasks" in each)
    phases = [*phases_of(of_provision), *(name.removesuffix(".yml") for name in files), "result"]
    assert taken == [phase for phase in phases if phase in taken]
    assert own <= set(PHASES)
    activates = ["activate"] if next(each for each in provisioned() if each.role == role).needs_gpu else []
    assert {None, "files", *activates, "result", *own} - {"prepare"} <= set(taken)
