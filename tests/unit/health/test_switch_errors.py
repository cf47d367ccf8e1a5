"""SXids that name no severity, and the Xids of branch 595."""

import pytest

from plugins.module_utils.system.gpus.catalog import xids
from tests.unit.health import log_lines as lines
from tests.unit.health.machine import examined, findings, leading, said


@pytest.mark.parametrize(
    ("log", "status", "words"),
    [
        ([lines.SWITCH_HOT], "warn", "cooling"),
        ([lines.SWITCH_COOLED], "warn", "cooling"),
        ([lines.SWITCH_SHUT_DOWN_BY_SENSOR], "fail", "cooling"),
        # The later message has the same number.
        ([lines.SWITCH_SHUT_DOWN_BY_BOARD, lines.SWITCH_HOT], "fail", "Shutting Down"),
        ([lines.SWITCH_HALTED], "warn", "SOE HALTED"),
        ([lines.SWITCH_NOT_ANSWERED], "pass", "26004"),
        ([lines.SWITCH_NONFATAL, lines.SWITCH_DETAIL], "pass", "egress non-posted"),
    ],
)
def test_what_a_switch_logs(live, log, status, words):
    found = findings(examined(live, log=log))["health.sxid"]
    assert found.status == status
    assert words in said(found)


def test_a_memory_error_in_the_place_of_a_firmware_time_out_is_named(live):
    state = examined(live, {"gpu_recovery_action": "Reset"}, [lines.xid(175, lines.GSP_TIMEOUT)])
    (found,) = leading(state)
    assert (found.id, found.status) == ("health.xid", "fail")
    assert "memory" in found.evidence[0]
    assert "NVreg_EnableGpuFirmware" not in found.fix


@pytest.mark.parametrize(
    ("code", "status"),
    {166: "warn", 167: "fail", 168: "warn", 169: "fail", 170: "warn", 173: "fail", 174: "pass", 176: "warn"}.items(),
)
def test_the_newer_xids_have_names(live, code, status):
    found = findings(examined(live, log=[lines.xid(code)]))["health.xid"]
    assert found.status == status
    assert xids.UNKNOWN.meaning not in said(found)
