"""What keeps an engine from being restarted, what a run says of it, and what the doctor says of one that is down."""

import json
from dataclasses import asdict

import pytest

from plugins.module_utils.concerns.toolkit.engines.apply import Outcome, forecast
from plugins.module_utils.concerns.toolkit.engines.change import Change, Job, restart_notice
from plugins.module_utils.concerns.toolkit.engines.probe import engines, reading, workload
from plugins.module_utils.concerns.toolkit.state import Docker
from plugins.module_utils.system.systemd.probe.unit_files import Units
from plugins.module_utils.workflows.doctor import diagnose
from tests.unit.builders import HEALTHY, changed
from tests.unit.toolkit.files import engine

# Rows of /proc/net/unix and /proc/net/tcp for the socket 77.
LISTENER = "0000000000000000: 00000002 00000000 00010000 0001 01 77 /run/docker.sock"
ACCEPTED = "0000000000000000: 00000003 00000000 00000000 0001 03 77 /run/docker.sock"
OUTGOING = "0000000000000000: 00000003 00000000 00000000 0001 03 77"
TCP = "0: 0100007F:9C40 0100007F:1388 {} 00000000:00000000 00:00000000 00000000 0 0 77 1"
START = "systemctl reset-failed 'docker.*' && systemctl start docker.service"


@pytest.fixture
def host(live, monkeypatch):
    monkeypatch.setattr(workload, "SETTLE_SECONDS", 0)
    live.link("/proc/9/fd/3", "socket:[77]")
    return live


def work(host, name, tied="", **info):
    host.service(f"{name}.service", "ExecStart=/bin/true")
    host.answer("ActiveState -- ", f"Id={tied}\nActiveState=active\n" if tied != "kubelet.service" else "")
    host.answer("systemctl show", f"ActiveState=active\nInvocationID=1f\nMainPID=9\nRequiredBy={tied}\n")
    host.answer("docker --host", json.dumps({"Runtimes": {"runc": {}}, **info}))
    job = Job(Change(), {}, behind=True)
    outcome = forecast(host, reading.engine_now(host, name)[0], job)
    assert (outcome.restarted, outcome.restart_due) == (not outcome.work, bool(outcome.work))
    return " ".join(outcome.work)


@pytest.mark.parametrize(
    ("name", "table", "row", "busy"),
    [
        ("docker", "unix", LISTENER, False),
        ("docker", "unix", OUTGOING, False),
        ("docker", "unix", ACCEPTED, True),
        ("docker", "unix", ACCEPTED.replace("77", "78"), False),
        ("docker", "tcp", TCP.format("0A"), False),
        ("docker", "tcp6", TCP.format("01"), True),
        ("crio", "unix", ACCEPTED, False),
        ("crio", "tcp", TCP.format("01"), True),
        ("k3s", "tcp", TCP.format("01"), True),
    ],
)
def test_a_transfer_under_way_is_work(host, name, table, row, busy):
    host.put(f"/proc/9/net/{table}", f"header\n{row}\n")
    assert ("build, pull or push" in work(host, name)) is busy


@pytest.mark.parametrize(
    ("name", "given", "words"),
    [
        ("docker", {"ContainersPaused": 2}, "running containers (2)"),
        ("docker", {"Swarm": {"ControlAvailable": True}}, "swarm's manager"),
        ("docker", {"Runtimes": None}, "does not answer"),
        ("docker", {"tied": "gitlab-runner.service"}, "gitlab-runner.service, which restarts with it"),
        ("containerd", {"ContainersRunning": 1}, "in Docker: running containers (1)"),
    ],
)
def test_so_is_whatever_else_would_stop(host, name, given, words):
    assert words in work(host, name, **given)


def test_a_client_of_containerd_is_work_and_the_kubelet_is_not(host):
    assert work(host, "containerd", tied="kubelet.service") == ""
    host.process(12, "0::/", comm="nerdctl")
    host.remove("/etc/systemd/system/multi-user.target.wants/containerd.service")
    assert work(host, "containerd") == "a running nerdctl"


@pytest.mark.parametrize(
    ("outcome", "check_mode", "notice"),
    [
        (Outcome(restarted=True), True, "Docker would be restarted for its GPU set-up."),
        (Outcome(restarted=True, work=("a", "b")), False, "Docker was restarted for its GPU set-up, despite a; b."),
        (
            Outcome(restart_due=True, work=("a",)),
            False,
            "Docker needs a restart for its new GPU set-up, which is put off for a",
        ),
    ],
)
def test_a_restart_is_announced(outcome, check_mode, notice):
    assert restart_notice("docker", asdict(outcome), check_mode).startswith(notice)


def down(status, **fields):
    found = engine("docker", unit="docker.service", **{"runtime_configured": True, "enabled": True, **fields})
    active = {**HEALTHY.systemd.active, "docker.service": status}
    stopped = {"running": False, "answers": False, "runtime_configured": found.runtime_configured}
    return changed(HEALTHY, engine_details={"docker": found}, systemd={"active": active}, docker=stopped)


def finding(state, name):
    return next(each for each in diagnose.diagnose(state) if each.id == name)


@pytest.mark.parametrize(
    ("status", "fields", "expected"),
    [
        ("failed", {}, "fail"),
        ("failed", {"enabled": False}, "fail"),
        ("failed", {"starts_on_demand": True}, "fail"),
        ("activating", {"keeps_failing": True}, "fail"),
        ("failed", {"runtime_configured": False}, "warn"),
        ("inactive", {}, "warn"),
        ("activating", {}, "skip"),
        ("inactive", {"starts_on_demand": True}, "skip"),
        ("inactive", {"enabled": False}, "skip"),
    ],
)
def test_an_engine_that_is_down_is_no_pass(status, fields, expected):
    state = down(status, **fields)
    found = finding(state, "toolkit.engine_down")
    assert (found.status, START in found.fix) == (expected, expected != "skip")
    assert ("toolkit.engine_down" in [each.id for each in diagnose.blocking(state, False, False)]) is (
        expected == "fail"
    )


def test_the_fix_for_a_broken_file_also_starts_docker():
    assert START in finding(changed(down("failed"), docker={"config_error": "line 2"}), "toolkit.docker_config").fix


def test_the_probe_sees_why_an_engine_is_down(live):
    live.put("/usr/bin/dockerd")
    live.service("docker.service", "ExecStart=/usr/bin/dockerd")
    shown = "Id=docker.service\nActiveState=activating\nNRestarts=2\n\nId=docker.socket\nActiveState=active\n"
    live.answer("systemctl show", shown)
    found = engines.probe(live, Units(live), Docker())["docker"]
    assert (found.enabled, found.keeps_failing, found.starts_on_demand) == (True, True, True)


def test_an_engine_that_was_to_be_left_alone_need_not_have_the_runtime():
    details = {"crio": engine("crio", inspected=True)}
    state = changed(HEALTHY, docker={"runtime_configured": False}, engine_details=details, toolkit={"hook": ""})
    names = ("toolkit.docker_config", "toolkit.docker_hook", "toolkit.engine_config")
    assert {finding(state, each).status for each in names} == {"warn"}
    told = changed(state, toolkit={"left_alone": ("docker", "crio")})
    assert {finding(told, each).status for each in names} == {"skip"}
