"""The roles' documented defaults are their real ones."""

import re

import pytest
import yaml

from plugins.module_utils.catalog import kept
from tests.unit.builders import CHECKOUT


@pytest.mark.parametrize("role", sorted((CHECKOUT / "roles").iterdir()), ids=lambda role: role.name)
def test_defaults_equal_the_argument_specs(role):
    """A kept variable stands there as a comment. Defined, it could never be left out."""
    options = yaml.safe_load((role / "meta/argument_specs.yml").read_text())["argument_specs"]["main"]["options"]
    documented = {name: option["default"] for name, option in options.items() if "default" in option}
    text = (role / "defaults/main.yml").read_text()
    assert yaml.safe_load(re.sub(r"(?m)^# (?=[a-z_]+: )", "", text)) == documented
    assert documented.keys() - (yaml.safe_load(text) or {}).keys() == set(kept.variables(role.name))
