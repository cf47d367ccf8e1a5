"""A printed command, pasted into a shell, gets the node's own words as they are."""

import re
import shlex

import pytest

from plugins.module_utils.concerns.next_boot.state import NextBoot
from plugins.module_utils.node_state import Setup
from plugins.module_utils.workflows.doctor import diagnose
from tests.unit.builders import HEALTHY, changed, kernel, kernels, owner

UNIT = r"nvidia\x2dinit.service"
ODD = "a b;$c"
FAILED_UNIT = changed(HEALTHY, persistenced={"owners": (owner(UNIT),)}, systemd={"active": {UNIT: "failed"}})
NO_MODULE = changed(HEALTHY, kernels=kernels(changed(kernel(ODD), module=None)), next_boot=NextBoot(dkms_trees=("n",)))


@pytest.mark.parametrize(
    ("name", "state", "word"),
    [
        ("boot.failed_unit", FAILED_UNIT, UNIT),
        ("persistenced.no_user", changed(FAILED_UNIT, setup=Setup(unknown_users={UNIT: ODD})), ODD),
        ("driver.no_boot_module", changed(NO_MODULE, driver={"loaded_version": ""}), ODD),
        ("driver.not_loaded", changed(NO_MODULE, driver={"loaded_version": "", "loaded_modules": ()}), ODD),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_word_of_the_nodes_stays_one_word(name, state, word):
    fix = next(each.fix for each in diagnose.diagnose(state) if each.id == name)
    commands = re.findall("`(.*?)`", fix)
    assert commands
    assert [each for each in commands if word not in shlex.split(each)] == []
