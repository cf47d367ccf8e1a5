"""Check mode shows a fault as mended only if an action of the run ends it."""

import re

import pytest

from plugins.module_utils.base import layout
from plugins.module_utils.base.actions import VERBS
from plugins.module_utils.base.finding import FAIL, Finding
from plugins.module_utils.concerns.toolkit.checks.toolkit import LACKS_TOOLKIT
from plugins.module_utils.registry.checks import CHECKS
from plugins.module_utils.system.gpus.state import SmiGpu
from plugins.module_utils.workflows.doctor import summary
from plugins.module_utils.workflows.doctor.mending import mended
from tests.unit.builders import HEALTHY, changed

TOOLKIT, UNITS = "install the container toolkit", "start the gpunode units"


def fault(name, text="It is broken."):
    return Finding(name, FAIL, text, fix="Do it by hand.")


def ids(faults, *planned, state=HEALTHY):
    return [each.id for each in mended(state, faults, planned)]


def test_an_effect_goes_and_stays_with_its_cause():
    faults = [fault("persistenced.no_user"), fault("persistenced.not_running")]
    assert ids(faults[1:], "start nvidia-persistenced.service") == ["persistenced.not_running"]
    assert ids(faults, "start nvidia-persistenced.service") == []
    both = [fault("devices.uvm_not_loaded"), fault("devices.missing")]
    assert ids(both, "load nvidia-uvm") == ["devices.uvm_not_loaded", "devices.missing"]
    assert ids(both) == ids(both, "may load the driver", "write /load nvidia-uvm") == []


def test_the_toolkit_s_packages_do_not_mend_a_broken_daemon_json():
    assert ids([fault("toolkit.docker_config", "Docker's configuration is broken.")], TOOLKIT) == []
    assert ids([fault("toolkit.docker_config", LACKS_TOOLKIT)], TOOLKIT) == ["toolkit.docker_config"]


@pytest.mark.parametrize(("unit", "ends"), [(layout.READY_SERVICE, True), (layout.DEVICES_SERVICE, False)])
def test_only_a_failed_wait_is_known_to_pass_at_its_next_start(unit, ends):
    state = changed(HEALTHY, systemd={"active": {unit: "failed"}})
    assert bool(ids([fault("boot.failed_unit")], UNITS, state=state)) is ends


@pytest.mark.parametrize(("gpus", "ends"), [("GPUs 0-1, 3", True), ("GPU 0", False)])
def test_a_layout_must_fill_every_gpu_that_has_no_instance(gpus, ends):
    state = changed(HEALTHY, smi={"gpus": (SmiGpu("a", mig=True), SmiGpu("b", mig=True))})
    assert (
        bool(ids([fault("mig.no_instances")], f"change the MIG layout of {gpus} to 2 x 3g.20gb", state=state)) is ends
    )


def test_the_summary_gives_a_fix_and_a_failure_only_for_what_stays():
    missing, xid = fault("devices.missing"), fault("health.xid")
    text = "\n".join(summary.describe(HEALTHY, [missing], [], [missing]))
    assert "WILL MEND devices.missing" in text and "FAIL" not in text and "Fix" not in text
    text = "\n".join(summary.describe(HEALTHY, [missing, xid], [], [missing]))
    assert "FAIL (1 failed), and 1 that the run will mend" in text and text.count("Fix") == 1


@pytest.mark.parametrize("check", [each for each in CHECKS if each.mended_by], ids=lambda each: each.id)
def test_a_pattern_starts_with_a_verb_of_the_list(check):
    assert re.sub(r"^\(re\)\?|^\(", "", check.mended_by).startswith(VERBS)
