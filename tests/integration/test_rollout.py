"""The rollout's order and budget under the real Ansible. A node's own steps are replaced by tasks that only talk."""

import json
from functools import partial

import pytest

from tests.lab import controller
from tests.lab.rollouts import StubbedRollout, acts


@pytest.fixture
def roll_out(tmp_path):
    return partial(
        StubbedRollout(tmp_path).run, drain_tasks="drain.yml", resume_tasks="resume.yml", verify_tasks="verify.yml"
    )


def test_failures_of_every_kind_add_up_over_the_batches(roll_out):
    hosts = {
        "cpu": {"gpu": False, "gpunode_upgrade_failure_budget": 0},
        "current": {"needed": False},
        "newest": {"after": "the newest", "behind": False},
        "gone": {"vanishes": ["facts"]},
        "n9": {},
        "n8": {"fails": ["verify"]},
        "n7": {"vanishes": ["verify"]},
        "n6": {"fails": ["drain"]},
        "n5": {},
        "n4": {"fails": ["swap", "roll_back"]},
        "n3": {},
        "n2": {},
    }
    done = roll_out(hosts, "--limit=!n2", batch_size="1", failure_budget="50%")
    assert done.rc != 0
    assert list(acts(done)) == ["newest", "n9", "n8", "n7", "n6", "n5", "n4"], done.output
    assert acts(done) == {
        "newest": "prepare",
        "n9": "prepare drain swap verify resume finish",
        "n8": "prepare drain swap verify roll_back resume",
        "n7": "prepare drain swap verify",
        "n6": "prepare drain resume",
        "n5": "prepare drain swap verify resume finish",
        "n4": "prepare drain swap roll_back",
    }
    summary = done.text.partition("Summary]")[2]
    for row in (
        "Stopped. 5 nodes failed (gone, n[4,6-8]), and gpunode_upgrade_failure_budget allows 4.",
        "left drained n4 swap went wrong. The rollback failed too: roll_back went wrong.",
        "unreachable n7 Lost after the swap began, and still drained.",
        "rolled back n8 verify went wrong.",
        "failed n6 drain went wrong.",
        "upgraded n5, n9 1.0 -> 595.71.05",
        "not reached n3 ",
        "unchanged current, newest 1.0",
        "unchanged cpu no GPU",
    ):
        assert row in summary, done.output


@pytest.mark.quick
def test_the_nodes_of_a_batch_go_side_by_side(roll_out, tmp_path):
    wait = "timeout 120 sh -c 'until [ -e a -a -e b ]; do sleep 0.1; done'"
    meet = f"cd {tmp_path} && touch {{{{ inventory_hostname }}}} && {wait}"
    task = {"ansible.builtin.raw": meet, "delegate_to": "localhost", "become": False}
    (tmp_path / "verify.yml").write_text(json.dumps([task]))
    done = roll_out({"a": {}, "b": {}}, canary=0, batch_size=2)
    assert done.rc == 0 and "2 nodes: 2 upgraded." in done.text, done.output


def test_a_lost_canary_stops_whatever_the_budget(roll_out):
    done = roll_out({"a": {"vanishes": ["swap"]}, "b": {}}, failure_budget="100%")
    assert done.rc != 0 and "Stopped. The canary failed (a)." in done.text, done.output
    assert list(acts(done)) == ["a"]


def test_a_disagreement_or_a_bad_task_file_stops_all_before_any_change(roll_out, tmp_path):
    done = roll_out({"a": {}, "b": {"gpunode_upgrade_batch_size": 3}})
    assert done.rc != 0 and "gpunode_upgrade_batch_size is 10% on a, but 3 on b." in done.text, done.output
    assert not acts(done)
    (tmp_path / "verify.yml").write_text("- no_such_module: {}\n")
    done = roll_out({"a": {}})
    assert done.rc != 0 and "no_such_module" in done.text and not acts(done), done.output


def test_a_play_with_batches_of_its_own_is_refused(tmp_path):
    play = {"hosts": "all", "gather_facts": False, "serial": 1, "roles": ["gpunode.core.gpunode_upgrade"]}
    (tmp_path / "play.yml").write_text(json.dumps([play]))
    done = controller.playbook(str(tmp_path / "play.yml"), ["a", "b"])
    assert done.rc != 0 and "makes its own batches" in done.text and "UNREACHABLE" not in done.text, done.output


@pytest.mark.parametrize("playbook", ["upgrade", "patch", "accept"])
def test_a_job_slice_is_refused_before_any_node_is_contacted(playbook):
    sliced = {"awx_workflow_job_name": "Roll out", "awx_job_template_name": "Roll out"}
    done = controller.playbook(f"gpunode.core.{playbook}", ["a", "b"], variables=sliced)
    assert done.rc != 0 and "looks like one slice" in done.text and "UNREACHABLE" not in done.text, done.output
