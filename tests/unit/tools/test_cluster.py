"""`gpunode doctor --cluster`, with kubectl's answers made from the lab's objects."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugins.module_utils.base import log_lines
from plugins.module_utils.base.check import DECLARED
from plugins.module_utils.base.host import Host, Result
from plugins.module_utils.cli import main as cli
from plugins.module_utils.tools.operator.catalog import KNOWN_ERRORS
from plugins.module_utils.tools.operator.checks import placement, triage
from plugins.module_utils.tools.operator.state import Node, Placement, Requirement, Taint, Toleration
from tests.lab.cluster import cases
from tests.lab.cluster.cases.driver import driver_crashes
from tests.lab.cluster.cases.operands import gpu_withdrawn, mig_fails, plugin_crashes
from tests.lab.cluster.cases.quiet import nodes_of_every_kind, stock
from tests.lab.cluster.cases.table import NO_GPU
from tests.lab.cluster.verify import assert_diagnosed, faults, leaders
from tests.lab.cluster.world import GPU, NAMESPACE, World

FORBIDDEN = Result(1, err='Error from server (Forbidden): User "me" cannot list resource')


class Answering(Host):
    """Runs nothing. `failures` maps a word of a call to its result."""

    def __init__(self, world):
        super().__init__()
        self.world, self.calls, self.failures = world, [], {}

    def which(self, program, directories=()):
        return "kubectl"

    def run(self, argv, timeout=None, env=None):
        assert timeout
        self.calls.append(argv)
        failure = next((self.failures[word] for word in argv if word in self.failures), None)
        options = dict(word[2:].partition("=")[::2] for word in argv if word.startswith("--"))
        verb, *names = (word for word in argv[1:] if not word.startswith("--"))
        if failure or verb == "config":
            return failure or Result(0, "lab\n")
        if verb == "logs":
            return Result(0, self.world.logs.get((names[0], options["container"]), ""))
        assert verb == "get"
        if "raw" in options:
            return Result(0, self.world.page)
        items = [each for each in self.world.objects.values() if self.is_listed(each, names[0], options)]
        return Result(0, json.dumps({"items": items}))

    @staticmethod
    def is_listed(item, kinds, options):
        fields = {
            "status.phase": item.get("status", {}).get("phase"),
            "app": item["metadata"]["labels"].get("app"),
            **item,
        }
        key, _, value = options.get("field-selector", options.get("selector", "")).partition("=")
        return (
            any(
                kind.startswith(item["kind"].lower().rstrip("y")) and kind[3:4] + item["kind"] != "mPod"
                for kind in kinds.split(",")
            )
            and options.get("namespace") in (None, item["metadata"].get("namespace"))
            and (not key or fields[key] == value)
        )


@pytest.fixture
def world():
    return World()


@pytest.fixture
def host(world, monkeypatch):
    answering = Answering(world)
    monkeypatch.setattr(cli, "Host", lambda *_: answering)
    return answering


@pytest.fixture
def doctor(host, capsys):
    def run(*options):
        code = cli.main(["doctor", "--cluster", "--json", *options])
        out, err = capsys.readouterr()
        return code, json.loads(out) if out else err

    return run


def by_id(report):
    return {each["id"].partition(".")[2]: each for each in report["findings"]}


@pytest.mark.parametrize("name", cases.HEALTHY)
def test_a_healthy_cluster_is_quiet(name, world, doctor):
    cases.HEALTHY[name](world)
    code, report = doctor()
    assert (faults(report), code) == ([], 0)


@pytest.mark.parametrize("name", cases.FAULTS)
def test_the_first_broken_link_leads(name, world, doctor):
    case = cases.FAULTS[name]
    case.plant(world)
    assert_diagnosed(case, *doctor(*case.options))


def test_every_declared_finding_is_reported_once_and_planted_by_some_case(doctor):
    declared = [fault for fault in DECLARED.values() if fault.id.startswith("operator.")]
    ids = sorted(each["id"] for each in doctor()[1]["findings"])
    assert ids == sorted(fault.id for fault in declared)
    assert all(fault.description and set(fault.explains) <= set(ids) for fault in declared)
    planted = {f"operator.{case.leads.split()[1]}" for case in cases.FAULTS.values()}
    assert set(ids) - planted == {"operator.pods_waiting", "operator.workload_blocked"}


def test_a_pod_waits_for_its_own_node_and_not_for_one_that_it_could_never_use(world, doctor):
    world.gpu_node("gpu-2")
    world.label("gpu-2", {"pool": "large"})
    world.offer("gpu-2", {GPU: 4}, {GPU: 3})
    world.workload("train", {GPU: 4}, NO_GPU, nodeSelector={"pool": "large"})
    plugin_crashes(world, "")
    assert by_id(doctor()[1])["workload_blocked"]["caused_by"] == "operator.gpus_unhealthy"


def test_what_follows_from_a_broken_link_is_its_effect_and_later_links_are_skipped(world, doctor):
    driver_crashes(world, "")
    found = by_id(doctor()[1])
    assert {found[each]["caused_by"] for each in ("pods_waiting", "workload_blocked")} == {"operator.driver_failing"}
    assert [found[each]["status"] for each in ("node_tainted", "toolkit_failing")] == ["pass", "skip"]


def test_a_fault_on_one_node_hides_none_on_another(world, doctor):
    for node in ("gpu-2", "gpu-3"):
        world.gpu_node(node)
    driver_crashes(world, "Key was rejected by service")
    driver_crashes(world, "Could not resolve Linux kernel version", "gpu-2")
    plugin_crashes(world, "", "gpu-3")
    report = doctor()[1]
    assert leaders(report) == ["fail driver_failing", "fail plugin_failing"]
    assert re.search("gpu-1: Secure Boot.*gpu-2: The repositories", by_id(report)["driver_failing"]["fix"], re.S)
    assert leaders(doctor("--node", "node/GPU-3")[1]) == ["fail plugin_failing"]


def test_a_broken_node_is_not_blamed_for_a_pod_that_it_could_never_run(world, doctor):
    gpu_withdrawn(world)
    world.workload("huge", {GPU: 16}, NO_GPU)
    world.workload("elsewhere", {GPU: 1}, NO_GPU, nodeSelector={"pool": "b"})
    found = by_id(doctor()[1])
    assert "team/train." in found["workload_blocked"]["summary"]
    assert "team/huge, team/elsewhere" in found["workload_pending"]["summary"]


def test_nor_for_one_that_wants_another_model_or_lacks_its_image(world, doctor):
    plugin_crashes(world, "")
    world.gpu_node("gpu-2")
    world.workload("other", {GPU: 1}, NO_GPU, nodeSelector={f"{GPU}.product": "H100"})
    world.workload("typo", {GPU: 1}, nodeName="gpu-1")
    world.unborn("typo", "job", "ErrImagePull", "no such image")
    assert "team/other, team/typo" in by_id(doctor()[1])["workload_pending"]["summary"]


def test_an_exporter_that_serves_nothing(world, doctor):
    world.page = "# HELP DCGM_FI_DEV_GPU_UTIL GPU utilization\n"
    assert leaders(doctor()[1]) == ["fail metrics_missing"]


def test_calls_and_output_do_not_grow_with_the_cluster(world, host, doctor):
    sizes = []
    for nodes in (range(20), range(20, 200)):
        for number in nodes:
            world.gpu_node(f"n{number}")
            driver_crashes(world, "Could not resolve Linux kernel version", f"n{number}")
        host.calls.clear()
        driver = by_id(doctor()[1])["driver_failing"]
        sizes.append((len(host.calls), len(driver["evidence"])))
    assert sizes[0] == sizes[1]
    assert "n0, n1, n2 and 197 more" in driver["summary"]


def test_logs_are_limited_and_every_broken_link_gets_one(world, host, doctor):
    for number in range(6):
        for name, plant in (("d", driver_crashes), ("p", plugin_crashes), ("m", mig_fails)):
            world.gpu_node(f"{name}{number}")
            plant(world, "error", f"{name}{number}")
    doctor()
    read = [call[2] for call in host.calls if call[1] == "logs" and "exporter" not in call[2]]
    assert len(read) == triage.MOST_LOGS
    assert {"driver-d0", "device-plugin-p0", "mig-manager-m0"} <= set(read)


@pytest.mark.parametrize(
    ("word", "skipped"),
    [
        ("clusterpolicies.nvidia.com", "policy_failing"),
        ("nodes", "gpus_not_detected"),
        ("daemonsets.apps", "node_tainted"),
        ("--field-selector=status.phase=Pending", "workload_blocked"),
        ("events", ""),
        ("logs", ""),
    ],
)
def test_what_is_forbidden_is_skipped_and_the_rest_is_judged(word, skipped, world, host, doctor):
    host.failures[word] = FORBIDDEN
    nodes_of_every_kind(world)
    assert faults(doctor()[1]) == []
    driver_crashes(world, "")
    report = doctor()[1]
    assert leaders(report) == ["fail driver_failing"]
    if skipped:
        assert (by_id(report)[skipped]["status"], by_id(report)[skipped]["evidence"]) == ("skip", [FORBIDDEN.err])


def test_nodes_alone_show_that_gpus_are_not_offered(world, host, doctor):
    host.failures[f"--namespace={NAMESPACE}"] = FORBIDDEN
    nodes_of_every_kind(world)
    assert faults(doctor()[1]) == []
    driver_crashes(world, "")
    mig_fails(world, "", "single")
    report = doctor()[1]
    assert sorted(leaders(report)) == ["fail gpus_not_offered", "fail mig_failed"]
    assert by_id(report)["driver_failing"]["status"] == "skip"


def test_the_namespace_is_found_by_the_operators_pod(world, host, doctor):
    host.failures["clusterpolicies.nvidia.com"] = FORBIDDEN
    driver_crashes(world, "")
    for each in world.objects.values():
        if each["metadata"].get("namespace") == NAMESPACE:
            each["metadata"]["namespace"] = "gpus"
    assert "kubectl --context 'a b' -n gpus logs" in doctor("--context", "a b")[1]["findings"][0]["fix"]
    assert all("--context=a b" in call for call in host.calls)


@pytest.mark.parametrize(
    ("failures", "options", "cause"),
    [
        ({"get": FORBIDDEN}, [], "neither the nodes nor the pods"),
        ({"nodes": Result(0, "<html>")}, [], "did not print a list"),
        ({"nodes": Result(-9, err="no answer within 30 s", timed_out=True)}, [], "no answer within 30 s"),
        ({}, ["--node", "gpu-9"], "no node named gpu-9"),
        ({}, ["-n", "default"], "is in the namespace gpu-operator"),
        ({}, ["--image"], "--image is for one machine"),
    ],
)
def test_could_not_run(failures, options, cause, host, doctor):
    host.failures.update(failures)
    code, complaint = doctor(*options)
    assert code == 3
    assert cause in complaint


@pytest.mark.parametrize(
    ("kind", "cause"), [("Node", "Found no GPU Operator in the context lab"), ("GPUCluster", "DRA")]
)
def test_a_cluster_that_is_not_for_this_command(kind, cause, world, doctor):
    world.objects.clear()
    world.add(kind, "one", None)
    code, complaint = doctor()
    assert code == 3
    assert cause in complaint


@pytest.mark.parametrize("option", ["--timeout=0", "--timeout=nan", "--context=", "--node= "])
def test_a_bad_option_is_refused_before_any_call(option, host, doctor):
    with pytest.raises(SystemExit, match="3"):
        doctor(option)
    assert host.calls == []


def test_a_clusters_option_needs_cluster(host, capsys):
    assert cli.main(["doctor", "--node", "gpu-1"]) == 3
    assert "--node needs --cluster" in capsys.readouterr().err


def test_the_text_says_what_was_seen_and_what_was_not(world, host, capsys):
    stock(world)
    host.failures["services"] = FORBIDDEN
    assert cli.main(["doctor", "--cluster"]) == 0
    text = capsys.readouterr().out
    expected = ("2, 1 with GPUs", "4 nvidia.com/gpu", "leaves out DCGM_FI_PROF_GR", "SKIP the Services: Error from")
    assert [words for words in expected if words not in text] == []


@pytest.mark.parametrize(
    ("operator", "values", "admitted"),
    [
        ("In", ["8"], ["8"]),
        ("NotIn", ["8"], ["x", None]),
        ("Exists", [], ["8", "x"]),
        ("DoesNotExist", [], [None]),
        ("Gt", ["7"], ["8"]),
        ("Lt", ["8"], []),
    ],
)
def test_requirements(operator, values, admitted):
    rule = Requirement("key", operator, values)
    assert [each for each in ("8", "x", None) if placement.holds(rule, {"key": each} if each else {})] == admitted


@pytest.mark.parametrize(
    ("toleration", "left"),
    [
        (Toleration(), ""),
        (Toleration("a", "1"), "b"),
        (Toleration("a", "2"), "ab"),
        (Toleration(effect="NoExecute"), "a"),
    ],
)
def test_tolerations(toleration, left):
    taints = [Taint("a", "1", "NoSchedule"), Taint("b", "", "NoExecute"), Taint("c", "", "PreferNoSchedule")]
    found = placement.untolerated(Placement(tolerations=[toleration]), Node("n", taints=taints))
    assert "".join(each.key for each in found) == left


@given(st.text(), st.integers(1, 300))
def test_any_line_of_a_log_becomes_short_and_printable(text, times):
    line = log_lines.plain(text * times)
    assert line.isprintable()
    assert len(line) <= log_lines.LONGEST_LINE + 5


def test_every_known_error_has_a_fix_that_can_be_filled_in():
    for known in KNOWN_ERRORS:
        assert not re.search(known.pattern, "Registered device plugin for 'nvidia.com/gpu' with Kubelet")
        groups = re.compile(known.pattern).groupindex
        assert "{" not in known.fix.format(kubectl="kubectl", namespace="ns", node="n", **groups)
