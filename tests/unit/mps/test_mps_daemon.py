"""The daemon's start, its limits and its end, and what the doctor says of them."""

import os
import stat

import pytest

from plugins.module_utils.base import causes
from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.concerns.mps import apply as mps
from plugins.module_utils.concerns.mps import config, rules
from plugins.module_utils.workflows.doctor import diagnose
from plugins.module_utils.workflows.doctor.probe import full_probe
from tests.unit.mps.daemon import SERVER, UNIT, UUIDS

PIPES, EXCLUSIVE = "/tmp/nvidia-mps", "Exclusive_Process"
ALONE = "--job-mode=ignore-requirements"


def converge(machine, check_mode=False, force=False, **given):
    declared = machine.declare(**{"active_thread_percentage": 50, "pinned_memory_limit": "10Gi", **given})
    return mps.converge(machine.host, "", declared, force, check_mode)[0]


def faults(machine):
    found = causes.arranged(diagnose.diagnose(full_probe.read_state(machine.host)))
    ours = (each for each in found if each.id.startswith("mps.") and each.status in ("warn", "fail"))
    return {f"{each.status} {each.id}": " ".join(each.evidence) for each in ours if not each.caused_by}


def test_a_start_sends_the_limits_by_uuid_and_by_the_daemons_ordinal(machine):
    machine.mig.add(UUIDS[0])
    machine.declare(
        active_thread_percentage=50, pinned_memory_limit={"all": "1G", "A10G": "10Gi", 2: "none", 3: "900M"}
    )
    mps.start(machine.host)
    assert machine.sent == [
        "set_default_active_thread_percentage 50",
        f"set_default_device_pinned_mem_limit {UUIDS[1]} 10240M",
        f"set_default_device_pinned_mem_limit {UUIDS[3]} 900M",
        "set_default_device_pinned_mem_limit 0 10240M",
        "set_default_device_pinned_mem_limit 2 900M",
    ]
    assert machine.environment["CUDA_VISIBLE_DEVICES"] == ",".join(UUIDS[1:])
    assert list(machine.modes.values()) == ["Default", EXCLUSIVE, EXCLUSIVE, EXCLUSIVE]
    assert stat.S_IMODE(machine.host.stat(PIPES).st_mode) == 0o1777


def test_a_limit_that_is_dropped_fails_the_start_and_the_modes_come_back(machine):
    machine.modes.update({UUIDS[1]: EXCLUSIVE, UUIDS[2]: "Prohibited"})
    before, machine.deaf_to = dict(machine.modes), "limit 3 "
    machine.declare(pinned_memory_limit="10Gi")
    with pytest.raises(NodeError, match=f"did not take its limits: wanted pinned memory of {UUIDS[3]}: 10240 MiB"):
        mps.start(machine.host)
    mps.restore(machine.host)
    assert machine.modes == before


def test_a_start_after_a_crash_that_restored_nothing_still_knows_the_first_modes(running):
    running.crash()
    mps.start(running.host)
    assert (running.percentage, set(running.memory.values())) == (50, {10240})
    mps.restore(running.host)
    assert set(running.modes.values()) == {"Default"}


def test_a_second_start_leaves_the_daemon_alone(running):
    with pytest.raises(NodeError, match="has a daemon already"):
        mps.start(running.host)
    assert set(running.modes.values()) == {EXCLUSIVE}


def test_a_mode_that_the_settings_declare_is_theirs(machine):
    machine.store("settings", {"per_gpu": [{"gpus": ["0"], "compute_mode": "default"}]})
    machine.declare()
    mps.start(machine.host)
    assert list(machine.modes.values()) == ["Default", EXCLUSIVE, EXCLUSIVE, EXCLUSIVE]
    machine.store("settings", {"per_gpu": [{"gpus": ["1"], "compute_mode": "exclusive_process"}]})
    assert converge(machine)[0] == f"make {UUIDS[0]} exclusive"
    mps.restore(machine.host)
    assert list(machine.modes.values()) == ["Default", EXCLUSIVE, "Default", "Default"]


@pytest.mark.parametrize(
    ("prepare", "message"),
    [
        (lambda it: it.daemon(71, "theirs.service"), "Another party"),
        (lambda it: it.host.link(PIPES, "/etc"), "not a directory of root's"),
        (lambda it: it.host.put(PIPES), "not a directory of root's"),
        (lambda it: it.host.put(f"{PIPES}/thesis.tex"), "files that are not MPS's"),
        (lambda it: it.host.chmod("/tmp", 0o700), "Open /tmp to them"),
        (lambda it: it.host.chmod("/tmp", 0o777), "is under /tmp, where others could swap it"),
        (lambda it: (it.declare(pipe_directory="/tmp/a/b"), it.host.link("/tmp/a", "/usr")), "is under /tmp/a,"),
        (lambda it: it.host.remove(SERVER), "no nvidia-cuda-mps-server"),
        (lambda it: it.host.put("/etc/gpunode/mps.json", "{"), "mps.json is damaged"),
        (lambda it: it.store("mps", {"gpus": 3}), "mps.json is damaged"),
    ],
)
def test_a_start_that_is_refused_changes_nothing(machine, prepare, message):
    machine.declare()
    prepare(machine)
    with pytest.raises(NodeError, match=message):
        mps.start(machine.host)
    assert (machine.environment, set(machine.modes.values()), mps.restore(machine.host)) == (None, {"Default"}, [])


def test_a_directory_in_a_users_own_is_refused(machine, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    with pytest.raises(NodeError, match="is under /tmp,"):
        mps.require_usable(machine.host, PIPES)


def test_what_users_leave_in_the_directory_does_not_prevent_the_next_start(running):
    running.crash()
    running.host.put(f"{PIPES}/log/notes")
    running.host.put(f"{PIPES}/core")
    running.starts = False
    with pytest.raises(NodeError, match="-d` failed"):
        mps.start(running.host)
    running.starts = True
    mps.start(running.host)
    assert running.percentage == 50


def test_limits_change_under_running_clients_also_within_one_gib(running):
    running.client(4242)
    assert converge(running) == []
    wanted = {"all": "10Gi", 1: "10500M"}
    predicted = converge(running, check_mode=True, pinned_memory_limit=wanted)
    assert running.sent == []
    assert converge(running, pinned_memory_limit=wanted) == predicted == running.sent
    assert predicted[1:] == [
        "set_default_device_pinned_mem_limit 0 10240M",
        "set_default_device_pinned_mem_limit 1 10500M",
        "set_device_pinned_mem_limit 900 1 10500M",
    ]
    assert converge(running, pinned_memory_limit=wanted) == running.systemctl() == []


def test_an_idle_server_makes_way_for_one_with_the_new_limits(running):
    running.servers[900] = ("ACTIVE", [])
    assert converge(running, active_thread_percentage=20) == [
        "set_default_active_thread_percentage 20",
        "shutdown_server 900",
    ]
    rules.require_no_clients(mps.current_state(running.host).mps)
    running.servers[900] = ("INITIALIZING", [])
    with pytest.raises(NodeError, match=r"any client of server 900 \(status INITIALIZING\)"):
        rules.require_no_clients(mps.current_state(running.host).mps)


def test_clients_that_came_after_the_plan_are_not_cut_off_either(running):
    running.client(4242)
    for act in (lambda: converge(running, gpus=[0]), lambda: mps.stop(running.host, "", False, False)):
        with pytest.raises(NodeError, match="process 4242"):
            act()
    assert running.systemctl() == []
    converge(running, force=True, gpus=[0])
    assert running.systemctl() == [f"systemctl restart {ALONE} {UNIT}"]


def test_a_daemon_that_does_not_answer_may_have_clients(running):
    running.environment = None
    with pytest.raises(NodeError, match=r"clients that it does not name \(Cannot find MPS"):
        mps.stop(running.host, "", False, False)


def test_a_stop_leaves_no_mode_and_no_pipes(running):
    assert mps.stop(running.host, "", False, check_mode=True) == [f"systemctl stop {ALONE} {UNIT}"]
    assert running.systemctl() == []
    mps.stop(running.host, "", False, check_mode=False)
    assert (set(running.modes.values()), running.host.exists(PIPES)) == ({"Default"}, False)


@pytest.mark.parametrize(
    ("options", "percentage", "sizes"),
    [((25, None), 25, [10240] * 4), ((None, {0: "2G"}), 50, [2048] + [10240] * 3), ((None, "none"), 50, [])],
)
def test_the_module_keeps_what_it_is_not_given(running, options, percentage, sizes):
    _, wanted = rules.adjusted(mps.current_state(running.host), *config.options(*options))
    assert (wanted.active_thread_percentage, list(wanted.pinned_memory_mib.values())) == (percentage, sizes)


def test_the_module_needs_the_daemon(machine):
    with pytest.raises(NodeError, match=f"{UNIT} does not run"):
        rules.adjusted(mps.current_state(machine.host), 50, {})


@pytest.mark.parametrize(
    ("harm", "fault", "evidence"),
    [
        (lambda it: it.crash(), "fail mps.not_running", f"{UNIT} is inactive"),
        (lambda it: (it.crash(), it.daemon(71, "a.service")), "fail mps.two_daemons", "process 71 of a.service"),
        (lambda it: it.daemon(71, "a.service"), "warn mps.two_daemons", "process 71"),
        (lambda it: it.host.remove(SERVER), "fail mps.not_installed", "no nvidia-cuda-mps-server"),
        (lambda it: it.memory.update({"2": 4096}), "warn mps.limits_differ", f"{UUIDS[2]}: 4096 MiB"),
        (lambda it: it.declare(gpus=[0]), "warn mps.limits_differ", "other GPUs"),
        (lambda it: os.chmod(it.host.root + PIPES, 0o700), "warn mps.unreachable", PIPES),
        (lambda it: it.client(4242, "FAULT"), "warn mps.server_fault", "server 900, with clients: 4242"),
    ],
)
def test_the_doctor_names_the_cause(running, harm, fault, evidence):
    harm(running)
    found = faults(running)
    assert list(found) == [fault]
    assert evidence in found[fault]


def test_the_doctor_is_quiet_and_opens_no_context_beside_mps(running):
    assert faults(running) == {}
    check = next(each for each in running.host.calls if "GPUNODE_CUDA_CHECK" in each.line)
    assert "0000:" not in check.line
    assert running.sent == []


def test_a_compute_mode_that_is_refused_with_status_0_starts_no_daemon(machine):
    machine.keeps_modes = True
    machine.declare()
    with pytest.raises(NodeError, match=r"is in compute mode Default.*nvidia_settings_compute_mode: default"):
        mps.start(machine.host)
    assert machine.environment is None

    machine.store("settings", {"per_gpu": [{"gpus": ["all"], "compute_mode": "default"}]})
    mps.start(machine.host)
    assert faults(machine) == {}


def test_a_mode_that_does_not_come_back_is_still_owed(running):
    running.crash()
    running.keeps_modes = True
    with pytest.raises(NodeError, match="is in compute mode Exclusive_Process"):
        mps.restore(running.host)
    running.keeps_modes = False
    mps.restore(running.host)
    assert set(running.modes.values()) == {"Default"}


def test_the_doctor_sees_a_gpu_that_is_no_longer_exclusive(running):
    running.modes[UUIDS[2]] = "Default"
    assert "0000:12:00.0 is in compute mode Default" in faults(running)["warn mps.limits_differ"]
    converge(running)
    assert faults(running) == {}
