"""YAML drops the last zero of an unquoted version, so the old role's variable refuses a number."""

import pytest

from plugins.module_utils.base.errors import NodeError
from tests.unit.driver_builders import bare, spec_for


@pytest.mark.parametrize(
    "legacy", [{"package_version": 570.160}, {"package_version": "570.16", "package_version_is_float": True}]
)
def test_an_unquoted_package_version_is_refused(legacy):
    with pytest.raises(NodeError, match=r"nvidia_driver_package_version is the number 570\.16, .* Put it in quotes"):
        spec_for(bare(), legacy=legacy)


def test_a_quoted_one_keeps_its_zero():
    assert (
        spec_for(bare(), legacy={"package_version": "570.160", "package_version_is_float": False}).version == "570.160"
    )
