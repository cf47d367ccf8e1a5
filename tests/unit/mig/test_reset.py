"""What a reset takes from a node comes back, or the run fails. nvidia-smi's words are those of 550.163.01."""

import pytest

from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.base.host import Result
from plugins.module_utils.system.gpus.catalog.daemons import PAUSED_RECORD
from plugins.module_utils.system.stored_config.catalog import SETTINGS, config_path

HALVES = {"devices": {"3g.20gb": 2}}
DCGM = "nvidia-dcgm.service"


@pytest.mark.parametrize(
    ("command", "words"),
    [("boot settings", "settings are not back"), ("-pm 1", "-pm 1"), ("modprobe nvidia-drm", "nvidia-drm")],
)
def test_what_does_not_come_back_fails_the_run_and_is_made_up_for_by_the_next(a100, command, words):
    a100.active = {DCGM}
    a100.put("/sys/module/nvidia_drm/initstate", "live")
    a100.put(config_path(SETTINGS), '{"schema": 1}')
    a100.answer(command, Result(1))
    with pytest.raises(NodeError, match=words):
        a100.cut(HALVES)
    assert a100.active == {DCGM}

    a100.answer(command, Result(127))  # the machine answers by itself again
    a100.cut(HALVES)
    assert any(command in line for line in a100.changes())
    assert not a100.exists(PAUSED_RECORD)


def test_a_daemon_that_cannot_be_started_again_fails_the_run(a100):
    a100.active = {DCGM}
    a100.answer("systemctl start", Result(1))
    with pytest.raises(NodeError, match=DCGM):
        a100.cut(HALVES)
    a100.cut(HALVES)


def test_that_hides_no_failure_of_the_change_itself(a100):
    a100.answer("-pm 1", Result(1))
    a100.answer("-cgi", Result(2))
    with pytest.raises(NodeError, match=r"-cgi.*-pm 1"):
        a100.cut(HALVES)


def test_a_refusal_with_status_0_is_quoted_and_is_no_reset(a100):
    a100.answer(" -r", f"Resetting GPU 0000{a100.addresses[0]} is not supported.\n")
    done = a100.cut({**HALVES, "gpus": [0]})
    assert "is not supported" in done.reboot_reasons[0]
    assert not any(line.endswith(" -r") for line in done.done)


def test_a_display_module_that_could_not_be_loaded_again_stays(a100):
    a100.put("/sys/module/nvidia_drm/initstate", "live")
    a100.answer("modprobe --dry-run", Result(1))
    a100.cut(HALVES)
    assert a100.exists("/sys/module/nvidia_drm")


def test_a_reset_that_broke_off_makes_a_reboot_due_although_the_mode_holds(a100):
    words = "1 device did not complete reset successfully, and may be in an unstable state. Please reboot your system."
    a100.before_call = lambda line: line.endswith(" -r") and a100.smi(line.partition(" ")[2])
    a100.answer(" -r", Result(255, words))
    assert a100.cut({**HALVES, "gpus": [0]}).reboot_reasons == [f"a reset did not complete ({words})"]
