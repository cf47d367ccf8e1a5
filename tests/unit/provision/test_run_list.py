"""The list with which a run ends, and the fact that other playbooks read."""

from dataclasses import asdict
from types import SimpleNamespace

import pytest

from plugins.module_utils.base.actions import NODE, Action, as_result, merged, reboots_due
from plugins.module_utils.concerns.toolkit.state import Engine
from plugins.plugin_utils import run_log, run_result, run_text
from plugins.plugin_utils.recording import recorded
from tests.unit.builders import HEALTHY, changed

DOCKER = "docker.service"
ENDED = {"skip": "", "blocking": []}


def words(*actions):
    return list(map(str, merged(actions)))


def test_a_stop_and_a_later_start_are_one_restart_however_often_check_mode_foresees_them():
    stop, start = Action("stop", DOCKER), Action("start", DOCKER)
    assert words(stop, start) == words(stop, start, stop, start) == [f"restart {DOCKER}"]
    assert words(start, stop) == [f"start {DOCKER}", f"stop {DOCKER}"]


def test_what_was_due_and_then_done_is_no_longer_due():
    due = [*reboots_due(["ECC"]), Action("restart due", DOCKER)]
    assert words(*due, Action("restart", DOCKER)) == ["reboot due the node (ECC)", f"restart {DOCKER}"]
    assert words(*due, Action("reboot", NODE, "ECC"), *reboots_due(["MIG"])) == [
        "reboot the node (ECC)",
        "reboot due the node (MIG)",
    ]


def test_what_disturbs_work_comes_first_and_our_own_files_are_folded():
    actions = [
        Action("reload", "systemd"),
        *(Action("write", f"/etc/systemd/system/{number}", own_file=True) for number in range(3)),
        Action("write", "/etc/slurm/gres.conf", "Gres=gpu:8"),
        Action("start", "the gpunode units"),
        Action("restart", DOCKER),
        Action("reset", "GPU 1", certain=False),
        *(Action("reboot", NODE, reason) for reason in ("ECC", "nouveau")),
    ]
    assert run_text.of_node(actions) == [
        "  REBOOT      the node (ECC; nouveau)",
        "  may RESET   GPU 1",
        "  RESTART     docker.service",
        "  write       /etc/slurm/gres.conf (Gres=gpu:8), the gpunode units and settings",
        "  and         reload systemd; start the gpunode units",
    ]
    assert run_text.of_node(actions[1:2]) == ["  write       /etc/systemd/system/0"]


def test_hosts_with_one_plan_share_it_and_no_host_is_left_out():
    restart = [Action("restart", DOCKER, "despite \x1b[2Jwork")]
    logs = {
        **{f"gpu{number:04}": (restart, ENDED) for number in range(1000)},
        "cpu": ([], {"skip": "Skipped: no GPU.", "blocking": []}),
        "idle": ([], ENDED),
        "lost": ([], None),
        "midway": (restart, None),
        "sick": ([], {"skip": "", "blocking": ["health.xid"]}),
    }
    assert run_text.of_run(logs, check_mode=False) == [
        "Done:",
        "cpu:",
        "  Skipped: no GPU.",
        "gpu[0000-0999] (1000 hosts):",
        "  RESTART     docker.service (despite  [2Jwork)",
        "idle:",
        "  no change",
        "lost:",
        "  FAILED      as shown above",
        "midway:",
        "  FAILED      as shown above, so the task that failed may have changed more",
        "  RESTART     docker.service (despite  [2Jwork)",
        "sick:",
        "  FAILED      health.xid",
        "  no change",
    ]


def test_the_fact_counts_only_what_is_certain_as_restarted_and_nothing_that_is_only_due_as_a_change():
    actions = [Action("restart due", "slurmd.service"), Action("restart", DOCKER), Action("restart", "k3s", "", False)]
    fact = run_result.as_fact(actions, "warn", ["ECC"])["gpunode_result"]
    assert (fact["restarted"], fact["restart_due"]) == ([DOCKER], ["slurmd.service"])
    assert (fact["verdict"], fact["reboot_due"], fact["rebooted"], fact["changed"]) == ("warn", True, False, True)
    assert not run_result.as_fact(actions[:1], "pass")["gpunode_result"]["changed"]


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.setattr(run_log.constants, "DEFAULT_LOCAL_TMP", str(tmp_path))
    return run_log.RunLog("../n")


def record(subject, changed_when=(), collection="gpunode.core", **more):
    variables = {"inventory_hostname": "../n", "ansible_collection_name": collection, "ansible_facts": {}}
    return recorded(
        SimpleNamespace(changed_when=changed_when), variables, {"actions": [asdict(Action("write", subject))], **more}
    )


def test_a_trial_and_a_task_of_the_user_s_own_are_not_in_the_log(log):
    record("trial", changed_when=[False])
    record("theirs", collection=None)
    record("ours")
    assert [each.subject for each in log.actions()] == ["ours"]


def test_roles_alone_add_up_and_provision_starts_afresh(log):
    log.begin(afresh=False)
    record("first")
    log.add(end=ENDED)
    log.begin(afresh=False)
    record("second")
    assert (len(log.actions()), len(log.actions(last_run=True)), log.end()) == (2, 1, None)
    log.begin(afresh=True)
    assert log.actions() == []


def test_the_last_unwritten_form_of_a_file_counts_and_stays_out_of_the_result(log):
    record("/a", unapplied={"files": [{"path": "/a", "content": "1"}], "installed": {"dcgm": True}})
    assert "unapplied" not in record("/a", unapplied={"files": [{"path": "/a"}]})
    assert log.unapplied() == {"files": [{"path": "/a"}], "installed": {"dcgm": True}, "reboot_reasons": []}


def test_the_fact_follows_each_task_for_the_sake_of_a_rescue(log):
    assert record("/a")["ansible_facts"]["gpunode_result"]["actions"] == ["write /a"]


def test_a_reboot_that_check_mode_foresees_twice_does_not_settle_what_came_between():
    reboot = Action("reboot", NODE, "options")
    assert words(reboot, Action("restart due", "slurmd.service"), reboot)[1:] == ["restart due slurmd.service"]


@pytest.mark.parametrize("seen_to", [True, False])
def test_what_the_play_has_seen_to_between_two_roles_is_no_longer_due(log, seen_to):
    log.add(**as_result([*reboots_due(["an earlier reason"]), Action("restart due", DOCKER)]))
    engines = {"docker": Engine("docker", unit=DOCKER, restart_due=not seen_to)}
    log.add(**run_result.still_due(changed(HEALTHY, pending={"module_options": not seen_to}, engine_details=engines)))
    fact = run_result.as_fact(log.actions(), "unchecked")["gpunode_result"]
    assert (len(fact["reboot_reasons"]), fact["restart_due"]) == ((0, []) if seen_to else (1, [DOCKER]))
