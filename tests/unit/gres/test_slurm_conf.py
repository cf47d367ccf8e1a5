"""Someone else's gres.conf, read as Slurm reads it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugins.module_utils.base.setting import UNPARSED
from plugins.module_utils.concerns.gres import checks as check
from plugins.module_utils.system.slurm import probe as slurm_conf
from plugins.module_utils.workflows.doctor.probe import full_probe
from tests.lab.gres_files import CASES, INCLUDED, PAIRS
from tests.unit import live_node
from tests.unit.builders import Tree

PATH = "/etc/slurm/gres.conf"


def with_file(node, text):
    node.put("/proc/sys/kernel/hostname", "n.example\n")
    node.put("/etc/slurm/slurm.conf", "NodeName=gpu[01-03] NodeHostname=m,n,o\n")
    for path, content in {**INCLUDED, PATH: text}.items():
        node.put(path, content)
    return node


@pytest.mark.parametrize(("text", "minors"), CASES)
def test_the_devices_are_those_that_slurmd_finds(tmp_path, text, minors):
    found = slurm_conf.gres_files(with_file(Tree(tmp_path, live=True), text))
    if minors is None:
        assert UNPARSED in [each.key for each in found]
    else:
        assert [each.value for each in found] == [f"/dev/nvidia{minor}" for minor in minors]


@pytest.mark.parametrize(
    ("text", "status", "evidence"),
    [
        ("NodeName=gpu[01-04] Name=gpu File=/dev/nvidia[0-8]", "warn", [f"{PATH}, line 1: File=/dev/nvidia8"]),
        ('#\nName=gpu \\\n File="/dev/nvidia[0-8]"', "warn", [f"{PATH}, line 2: File=/dev/nvidia8"]),
        ("Include /etc/ninth.conf", "warn", ["/etc/ninth.conf, line 2: File=/dev/nvidia8"]),
        ("Name=gpu File=/dev/nvidia0\nInclude lost.conf", "warn", [f"{PATH}, line 2"]),
        ("NodeName=big01 Name=gpu \\\nFile=/dev/nvidia[0-15]", "skip", []),
        ("Name=gpu File=/dev/nvidia[0-7]", "pass", []),
    ],
)
def test_the_doctor_names_the_line(tmp_path, text, status, evidence):
    node = with_file(live_node.build(tmp_path), text)
    node.put("/etc/ninth.conf", f"Include {PATH}\nName=gpu File=/dev/nvidia8\n")
    found = check.gres(full_probe.read_state(node))
    assert (found.status, list(found.evidence)) == (status, evidence)


@pytest.mark.parametrize(("gres", "text", "complete"), PAIRS)
def test_slurm_conf_may_not_promise_more_than_slurmd_reports(tmp_path, gres, text, complete):
    node = with_file(live_node.build(tmp_path), text)
    node.put("/etc/slurm/slurm.conf", f"NodeName=DEFAULT Gres={gres}\nNodeName=gpu[01-03] NodeHostname=m,n,o\n")
    found = check.gres(full_probe.read_state(node))
    assert found.status == ("pass" if complete else "warn")
    assert complete or found.evidence[0].startswith("/etc/slurm/slurm.conf, line 2: Gres= has")


@pytest.mark.parametrize(
    ("gres", "text", "status"),
    [
        ("gpu:9", "AutoDetect=nvml", "warn"),
        ("gpu:h100:8(S:0-1),mps:800", "AutoDetect=nvml", "skip"),
        ("gpu:8", "AutoDetect=nvml\nNodeName=n AutoDetect=off", "warn"),
        ("gpu:8", "Name=gpu Count=8 Flags=CountOnly", "skip"),
    ],
)
def test_detected_gpus_are_those_of_the_driver(tmp_path, gres, text, status):
    node = with_file(live_node.build(tmp_path), text)
    node.put("/etc/slurm/slurm.conf", "ClusterName=Lab\nInclude %c.conf\n")
    node.put("/etc/slurm/lab.conf", f"NodeName=n Gres={gres}\n")
    assert check.gres(full_probe.read_state(node)).status == status


@pytest.mark.parametrize("directory", ["/etc/slurm", "/run/slurm/conf"], ids=["local", "configless"])
def test_a_range_of_nodes_with_a_gpu_too_many(tmp_path, directory):
    """The form of etc/slurm/gres.conf in inigogonzalezgarcia/14-slurm-gpu-ops."""
    node = live_node.build(tmp_path, gpus=3)
    node.put("/proc/sys/kernel/hostname", "node01\n")
    node.put(f"{directory}/gres.conf", "NodeName=node[01-04] Name=gpu Type=l20 File=/dev/nvidia[0-3]\n")
    assert check.gres(full_probe.read_state(node)).evidence == [f"{directory}/gres.conf, line 1: File=/dev/nvidia3"]


@pytest.mark.parametrize("name", ["n.example", "localhost"])
def test_the_other_names_that_slurmd_tries(tmp_path, name):
    node = with_file(Tree(tmp_path, live=True), f"NodeName={name} Name=gpu File=/dev/nvidia0")
    node.put("/etc/slurm/slurm.conf", f"NodeName={name}\n")
    assert [each.value for each in slurm_conf.gres_files(node)] == ["/dev/nvidia0"]


def test_with_no_slurm_conf_the_node_has_its_host_name(tmp_path):
    node = with_file(Tree(tmp_path, live=True), "NodeName=n Name=gpu File=/dev/nvidia0")
    node.remove("/etc/slurm/slurm.conf")
    assert len(slurm_conf.gres_files(node)) == 1


@pytest.mark.parametrize("names", ["n[0-999999999]", "n" + "[0-9]" * 40, ",".join(["n[0-60000]"] * 100)])
def test_a_list_too_large_to_expand_is_not_judged(tmp_path, names):
    node = with_file(Tree(tmp_path, live=True), f"NodeName={names} Name=gpu File=/dev/nvidia0")
    assert slurm_conf.gres_files(node) == () and PATH in node.unread


@given(st.lists(st.tuples(st.integers(0, 20), st.integers(0, 9)), min_size=1, max_size=4), st.integers(1, 3))
def test_ranges_keep_their_width(spans, width):
    ranges = ",".join(f"{first:0{width}}-{first + more:0{width}}" for first, more in spans)
    expected = [f"n{first + step:0{width}}x" for first, more in spans for step in range(more + 1)]
    assert slurm_conf.Reader(Tree("/nowhere"), "/").expanded(f"n[{ranges}]x,y") == [*expected, "y"]


@given(st.text('019a-[],\n\\ #="', max_size=14))
def test_no_text_crashes_the_reader(tmp_path_factory, text):
    node = Tree(tmp_path_factory.getbasetemp() / "any-gres", live=True)
    node.put(PATH, f"Name=gpu File=/dev/nvidia{text}")
    assert all(each.key == UNPARSED or each.value.startswith("/dev/nvidia") for each in slurm_conf.gres_files(node))
