"""`gpunode doctor --cluster` with the real kubectl, against a real API server on loopback."""

import json
import os
import re
import shlex
import socket
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest

from plugins.module_utils.cli import main as cli
from plugins.module_utils.tools.operator.probe import cluster as cluster_probe
from plugins.plugin_utils import command
from tests.lab.cluster import cases, plane
from tests.lab.cluster.verify import assert_diagnosed, faults, leaders
from tests.lab.cluster.world import GPU, HOUR, World
from tests.lab.shell import run

pytestmark = pytest.mark.quick

# Two healthy ones, and two for each situation. GPUNODE_LAB_CLUSTER=all loads every case of the unit tests.
SAMPLE = """
    stock nodes_of_every_kind
    nfd_kept_off_by_a_taint desired_zero  too_many workload_cannot_start  no_headers driver_image_not_published
    engine_lacks_the_runtime plugin_finds_nothing  dcgm_out_of_reach monitor_lacks_the_label
    mig_layout_unknown mixed_layout_under_single
"""
# The API server decides how old an object is.
OF_NEW_OBJECTS = ("workloads_on_their_way", "node_has_just_joined")


def chosen(names):
    if os.environ.get("GPUNODE_LAB_CLUSTER") == "all":
        return [name for name in names if name not in OF_NEW_OBJECTS]
    return [name for name in SAMPLE.split() if name in names]


@pytest.fixture
def world(monkeypatch):
    """The API server stamps new objects itself, so the doctor looks at them an hour later."""
    later = time.time() + HOUR
    monkeypatch.setattr(cluster_probe, "time", SimpleNamespace(time=lambda: later))
    return World(later)


@pytest.fixture
def doctor(cluster, monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("PATH", str(cluster.binaries))
    monkeypatch.setenv("KUBECONFIG", str(cluster.kubeconfig))
    monkeypatch.setenv("HOME", str(tmp_path))

    def ask(*options):
        code = cli.main(["doctor", "--cluster", "--json", *options])
        out, err = capsys.readouterr()
        return code, json.loads(out) if out else err

    return ask


def follow(finding):
    """Runs the finding's next command, as the cluster's administrator."""
    return run(*shlex.split(re.search(r"Next: `(.*)`", finding["fix"]).group(1)), "--context=admin")


@pytest.mark.parametrize("name", chosen(cases.HEALTHY))
def test_a_healthy_cluster_is_quiet(name, cluster, world, doctor):
    cases.HEALTHY[name](world)
    cluster.load(world)
    code, report = doctor()
    assert (faults(report), code) == ([], 0)
    # The API server proxies to no pod on loopback, and a Prometheus is not always there.
    skipped = {each["id"] for each in report["findings"] if each["status"] == "skip"}
    assert skipped <= {"operator.metrics_missing", "operator.metrics_not_scraped"}


@pytest.mark.parametrize("name", chosen(cases.FAULTS))
def test_the_first_broken_link_leads(name, cluster, world, doctor):
    case = cases.FAULTS[name]
    case.plant(world)
    cluster.load(world)
    assert_diagnosed(case, *doctor(*case.options))


def test_with_the_real_scheduler_a_pod_runs_after_the_next_command_and_the_other_waits_its_turn(cluster, world, doctor):
    def verdicts():
        pods = cluster.call("GET", "/api/v1/namespaces/team/pods")["items"]
        said = (each.get("message", "bound") for pod in pods for each in pod["status"].get("conditions", []))
        return sorted(said)

    world.objects["Node", "gpu-1"]["spec"]["unschedulable"] = True
    for name in ("one", "two"):
        world.workload(name, {GPU: 3})
    cluster.load(world)
    with cluster.scheduler():
        plane.until(lambda: len(verdicts()) == 2, "the scheduler")
        first = doctor()[1]["findings"][0]
        assert "cordoned" in first["summary"]
        follow(first)
        plane.until(lambda: "2 Insufficient" in verdicts()[0] and verdicts()[1] == "bound", "the scheduler")
    assert re.fullmatch(r"Pending: team/\w+\. The GPUs that fit are all taken\.", doctor()[1]["findings"][0]["summary"])


def test_the_command_only_reads_and_its_next_command_shows_the_error(cluster, world, doctor, tmp_path):
    cases.FAULTS["secure_boot"].plant(world)
    cluster.load(world)
    before = len(cluster.requests())
    (tmp_path / "gpunode").write_bytes(command.build())
    argv = [sys.executable, tmp_path / "gpunode", "doctor", "--cluster"]
    done = subprocess.run(argv, capture_output=True, text=True, timeout=120, check=False)
    assert (done.returncode, done.stderr) == (2, "")
    assert "FAIL operator.driver_failing: The driver is not ready on gpu-1. Secure Boot" in done.stdout
    assert {each["verb"] for each in cluster.requests()} == {"get", "list"}
    assert len(cluster.requests()) - before < 40
    assert "Key was rejected" in follow({"fix": done.stdout})


def test_what_rbac_forbids_is_skipped(cluster, world, doctor):
    cases.FAULTS["no_headers"].plant(world)
    cluster.load(world)
    report = doctor("--context", "tenant")[1]
    assert leaders(report) == ["fail driver_failing"]
    nodes = next(each for each in report["findings"] if each["id"] == "operator.gpus_not_detected")
    assert nodes["status"] == "skip"
    assert 'User "tenant" cannot list resource "nodes"' in nodes["evidence"][0]
    code, complaint = doctor("--context", "stranger")
    assert (code, "neither the nodes nor the pods" in complaint) == (3, True)


def test_could_not_run(cluster, doctor, monkeypatch, tmp_path):
    def complaint(*options):
        code, text = doctor(*options)
        assert code == 3
        return text

    assert "typo" in complaint("--context", "typo")
    other = tmp_path / "kubeconfig"
    monkeypatch.setenv("KUBECONFIG", str(other))
    other.write_text(cluster.kubeconfig.read_text().replace(cluster.tokens["reader"], "expired"))
    assert "must be logged in" in complaint()
    with socket.socket() as silent:
        silent.bind((plane.LOOPBACK, 0))
        cluster.write_kubeconfig(other, silent.getsockname()[1])
        assert "was refused" in complaint()
        silent.listen()
        assert "no answer within 1 s" in complaint("--timeout", "1")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "kubectl is not on PATH" in complaint()
