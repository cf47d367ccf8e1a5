"""The timer for Prometheus."""

import pytest

from plugins.module_utils.base.changes import RemoveFile
from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.base.layout import METRICS_SERVICE, METRICS_TIMER
from plugins.module_utils.concerns.readiness.plan import metrics_files, start_timer, stop_timer
from plugins.module_utils.system.systemd.probe import systemd
from plugins.module_utils.system.systemd.probe.unit_files import Units
from tests.unit.builders import BARE, ETC, changed, lines, rendered, role_variables, settings

FILE = "/var/lib/node_exporter/gpunode.prom"
UNITS = {f"{ETC}/{each}" for each in (METRICS_SERVICE, METRICS_TIMER, f"multi-user.target.wants/{METRICS_TIMER}")}
ON = changed(BARE, systemd={"metrics_file": FILE})


def planned(state=BARE, **given):
    return metrics_files(state, role_variables("gpunode_boot_metrics_", **given))


@pytest.mark.parametrize(
    ("state", "given", "removed"),
    [
        (BARE, {}, UNITS),
        (ON, {"file": None}, {*UNITS, FILE}),
        (ON, {"file": f" /{FILE}\r\n"}, set()),
        (ON, {"file": "/run/new.prom"}, {FILE}),
        (changed(BARE, systemd={"metrics_file": "/etc/edited-by-hand"}), {}, UNITS),
    ],
)
def test_it_is_off_by_default_and_leaves_no_verdict_that_nothing_renews(state, given, removed):
    assert {each.path for each in planned(state, **given) if isinstance(each, RemoveFile)} == removed


@pytest.mark.parametrize(("cuda", "flag"), [(False, " --no-cuda"), ("no", " --no-cuda"), ("Yes", "")])
def test_the_units_carry_the_variables_and_a_later_run_reads_the_file_back(image, cuda, flag):
    units = rendered(planned(file=FILE, interval="60", cuda=cuda))
    command = f"ExecStart=/usr/local/bin/gpunode doctor --prometheus {FILE}{flag}"
    assert command in settings(units[f"{ETC}/{METRICS_SERVICE}"])
    assert "OnUnitInactiveSec=60" in settings(units[f"{ETC}/{METRICS_TIMER}"])
    for path, text in units.items():
        image.put(path, text)
    assert systemd.probe(image, Units(image), ()).metrics_file == FILE


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("file", each) for each in ("gpunode.prom", "/var/lib/x/", "/a b.prom", "/%h.prom", "/a\nb.prom", True)),
        *(("interval", each) for each in (0, 9, 86401, "5m", None)),
        ("cuda", "perhaps"),
    ],
)
def test_a_bad_value_is_refused_by_name(name, value):
    with pytest.raises(NodeError, match=f"gpunode_boot_metrics_{name}"):
        planned(**{name: value})


@pytest.mark.parametrize(
    ("state", "active", "steps"),
    [
        (BARE, {}, []),
        (ON, {}, [f"systemctl start {METRICS_TIMER}"]),
        (ON, {METRICS_TIMER: "active"}, []),
        (
            BARE,
            {METRICS_TIMER: "active", METRICS_SERVICE: "failed"},
            [f"systemctl stop {METRICS_TIMER}", f"systemctl reset-failed {METRICS_SERVICE}"],
        ),
    ],
)
def test_the_running_timer_follows_its_files(state, active, steps):
    state = changed(state, systemd={"active": active})
    assert lines(stop_timer(state) + start_timer(state)) == steps
