"""YAML drops the last zero of an unquoted version, so the old role's variable refuses a number."""

import pytest

from plugins.module_utils.errors import NodeError
from tests.unit.driver_builders import bare, order


@pytest.mark.parametrize(
    "legacy", [{"package_version": 570.160}, {"package_version": "570.16", "package_version_is_float": True}]
)
def test_an_unquoted_package_version_is_refused(legacy):
    with pytest.raises(NodeError, match=r"nvidia_driver_package_version is the number 570\.16, .* Put it in quotes"):
        order(bare(), legacy=legacy)


def test_a_quoted_one_keeps_its_zero():
    assert order(bare(), legacy={"package_version": "570.160", "package_version_is_float": False}).version == "570.160"
