"""A node that has lost GPUs is told from one that never had them."""

import os

import pytest

from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.base.layout import GPU_RECORD, MANIFEST, PRODUCT_NAME
from plugins.module_utils.system.gpus import census, devices
from plugins.module_utils.system.gpus.probe import hardware
from plugins.module_utils.system.steps.apply.perform import Stages
from plugins.module_utils.workflows.doctor import diagnose
from plugins.module_utils.workflows.doctor.probe import full_probe
from plugins.module_utils.workflows.drain import slurm_health
from tests.unit import live_node

NAME, GRES_CONF = "health.gpus_gone", "/etc/slurm/gres.conf"


@pytest.fixture
def node(tmp_path):
    built = live_node.build(tmp_path)
    built.put("/etc/machine-id", "1" * 32)
    return built


def record(node):
    """As every boot and every run does."""
    stages = Stages(node, lambda: hardware.gather_facts(node))
    stages.run(devices.record_gpus)
    return stages.done


def lose(node, count):
    for path in node.paths("/sys/bus/pci/devices")[:count]:
        node.remove(path)
    if not node.names("/sys/bus/pci/devices"):
        node.remove_tree("/sys/module")
        node.remove_tree("/proc/driver")


def findings(node):
    return diagnose.diagnose(full_probe.read_state(node))


def gone(node):
    return next(each for each in findings(node) if each.id == NAME)


@pytest.mark.parametrize("count", [1, 8])
def test_lost_gpus_fail_the_doctor_and_drain_the_node_until_that_is_declared(node, count):
    assert (record(node), record(node), gone(node).status) == ([f"write {GPU_RECORD}"], [], "pass")
    lose(node, count)
    assert record(node) == []
    found = gone(node)
    assert (found.status, found.evidence[1]) == ("fail", "not on the bus: 0000:10:00.0")
    assert NAME in [each.id for each in diagnose.blocking(full_probe.read_state(node), False, False)]
    assert "State=DRAIN" in slurm_health.decide(slurm_health.NodeStatus(frozenset({"IDLE"})), [found]).update
    assert f"`rm {GPU_RECORD}`" in found.fix
    node.remove(GPU_RECORD)
    record(node)
    assert gone(node).status == ("pass" if count == 1 else "skip")


def test_provision_does_not_skip_a_node_that_had_gpus(node):
    record(node)
    census.require_none_lost(hardware.gather_facts(node))
    lose(node, 8)
    with pytest.raises(NodeError, match=f"{GPU_RECORD} says that this node had 8.*rm {GPU_RECORD}"):
        census.require_none_lost(hardware.gather_facts(node))
    node.remove(GPU_RECORD)
    census.require_none_lost(hardware.gather_facts(node))
    node.put(PRODUCT_NAME, "p5.48xlarge\n")
    with pytest.raises(NodeError, match=r"p5\.48xlarge has 8"):
        census.require_none_lost(hardware.gather_facts(node))


@pytest.mark.parametrize(("path", "text"), [("/etc/machine-id", "2" * 32), (PRODUCT_NAME, "m5.large\n")])
@pytest.mark.parametrize("count", [4, 8])
def test_a_clone_or_another_type_of_instance_starts_afresh(node, path, text, count):
    record(node)
    node.put(GRES_CONF, "Name=gpu File=/dev/nvidia[0-7]\n")
    lose(node, count)
    node.put(path, text)
    assert gone(node).status == "skip"
    record(node)
    assert hardware.gather_facts(node).census.expected == 8 - count


def test_with_no_record_the_nodes_own_gres_conf_tells(node):
    lose(node, 8)
    node.put(GRES_CONF, "Name=gpu File=/dev/nvidia[0-7]\n")
    found = gone(node)
    assert (found.status, list(found.evidence)) == ("fail", [f"{GRES_CONF} has 8"])
    assert f"take them out of {GRES_CONF}" in found.fix
    node.put("/proc/mounts", "server:/slurm /etc/slurm nfs4 ro 0 0\n")
    assert gone(node).status == "skip"


def test_a_gres_conf_that_came_with_the_image_does_not(node):
    lose(node, 8)
    node.put(GRES_CONF, "Name=gpu File=/dev/nvidia[0-7]\n")
    os.utime(node.root + GRES_CONF, (1, 1))
    node.put(MANIFEST, "{}")
    assert gone(node).status == "skip"


@pytest.mark.parametrize("text", ["", "[]", '{"machine": 1}', "\0"])
def test_a_damaged_record_is_written_anew(node, text):
    node.put(GPU_RECORD, text)
    assert gone(node).status == "skip"
    assert record(node) and gone(node).status == "pass"


def test_a_disk_that_cannot_be_written_stops_no_boot(node):
    node.remove_tree("/var/lib/gpunode")
    node.put("/var/lib/gpunode", "in the way")
    assert record(node) == []
