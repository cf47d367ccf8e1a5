"""Which processes count as work on the GPUs."""

import pytest

from plugins.module_utils.concerns.mps.state import Server
from plugins.module_utils.registry import probes
from plugins.module_utils.system.gpus.state import Holder
from plugins.module_utils.system.processes.gpu_work import gpu_work, listed
from tests.unit.builders import HEALTHY, changed
from tests.unit.live_node import PID

JOB = Holder(4242, "python3", "train.service", (0,))


@pytest.mark.parametrize(
    ("name", "unit"),
    [
        ("nvidia-persiste", "nvidia-persistenced.service"),
        ("nvidia-persiste", "cri-containerd-0123456789ab.scope"),
        ("nv-fabricmanage", "nvidia-fabricmanager.service"),
        ("nv-fabricmanage", "session-1.scope"),
        ("nvidia-imex", "nvidia-imex.service"),
        ("nv-hostengine", "dcgm.service"),
        ("dcgm-exporter", "docker-0123456789ab.scope"),
        ("nvidia-cuda-mps", "their-mps.service"),
        ("nvidia-gridd", "nvidia-gridd.service"),
        ("nvidia-smi", "telegraf.service"),
        ("python3", "gpunode-metrics.service"),
    ],
)
def test_daemons_and_monitors_are_no_work(name, unit):
    assert gpu_work(changed(HEALTHY, gpu_holders=(Holder(7, name, unit), JOB))) == [JOB]


def test_a_unit_is_ours_by_its_file_and_not_by_its_name():
    ours, theirs = Holder(7, "python3", "gpunode-mig.service"), Holder(8, "python3", "gpunode-burn-in.service")
    assert gpu_work(changed(HEALTHY, gpu_holders=(ours, theirs), systemd={"own_units": (ours.unit,)})) == [theirs]


def test_clients_of_mps_are_work_and_are_named_once():
    client = Holder(50, "solver")
    state = changed(
        HEALTHY, gpu_holders=(JOB,), mps={"servers": (Server(9, clients=(Holder(4242, "python3"), client)),)}
    )
    assert gpu_work(state) == [client, JOB]


@pytest.mark.parametrize(("device", "minors"), [("nvidia3", (3,)), ("nvidiactl", ()), ("nvidia-uvm", ())])
def test_the_facts_show_who_has_any_node_open(node, device, minors):
    node.link(f"/proc/{PID}/fd/3", "/dev/nvidia0")
    node.process(900, "0::/system.slice/train.service", ["python3"], "python3")
    node.link("/proc/900/fd/3", "/dev/null")
    assert gpu_work(probes.everything(node)) == []
    node.link("/proc/900/fd/4", f"/dev/{device}")
    assert gpu_work(probes.everything(node)) == [Holder(900, "python3", "train.service", minors)]


def test_a_message_names_only_the_first_of_many():
    assert listed([JOB]) == "python3 (process 4242, train.service)"
    assert listed([Holder(pid, "rank") for pid in range(1, 101)]).endswith("rank (process 8) and 92 more")
