"""The GPU Operator's values, for each kind of node."""

import pytest
import yaml

from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.cli import main as cli
from plugins.module_utils.concerns.toolkit.state import Engine, Toolkit
from plugins.module_utils.system.gpus.state import SmiGpu
from plugins.module_utils.tools.operator import helm_values
from tests.unit.builders import BARE, HEALTHY, changed

GKE = "/home/kubernetes/bin/nvidia"
SOCKET = [{"name": "CONTAINERD_SOCKET", "value": "/run/k3s/containerd/containerd.sock"}]
ON, OFF = {"enabled": True}, {"enabled": False}
USUAL = {"driver": OFF, "toolkit": OFF, "cdi": ON}
DOCKERS = Engine("containerd", version="1.7.24", inspected=True, cri_disabled=True, only_for_docker=True, running=True)


def engine(name="containerd", version="2.1.4", **fields):
    return Engine(name, version=version, **{"inspected": True, "runtime_configured": True, **fields})


def text(*engines, named="", settings="", **changes):
    state = changed(HEALTHY, engine_details={each.name: each for each in engines}, **changes)
    return "\n".join(helm_values.operator_values(state, helm_values.engine_of(state, named), settings))


CASES = {
    "containerd 2": ([engine()], {}, {}),
    "containerd 2, CDI off": ([engine()], {"settings": "    enable_cdi = false\n"}, {"cdi": OFF}),
    "containerd 1.7, CDI on": ([engine(version="1.7.24")], {"settings": "    enable_cdi = true\n"}, {}),
    "containerd 1.6": ([engine(version="1.6.20")], {}, {"cdi": OFF}),
    "containerd to come": ([], {"named": "containerd"}, {"cdi": OFF}),
    "CRI-O": ([engine("crio", "1.33.0"), DOCKERS], {}, {}),
    "RKE2 beside Docker": ([DOCKERS, engine("rke2", "1.34.1")], {}, {"toolkit": {**OFF, "env": SOCKET}}),
    "an old k3s": ([engine("k3s", "1.30.4")], {}, {"toolkit": {**OFF, "env": SOCKET}, "cdi": OFF}),
    "k3s to come, no toolkit": ([], {"named": "k3s", "toolkit": Toolkit()}, {"toolkit": {**ON, "env": SOCKET}}),
    "a stopped k3s": ([engine("k3s", "1.34.1"), engine(running=True)], {}, {}),
    "the Operator's own": (
        [engine()],
        {
            "driver": {"root": "/run/nvidia/driver"},
            "toolkit": Toolkit("/usr/local/nvidia/toolkit/nvidia-container-runtime"),
        },
        {"driver": ON, "toolkit": ON},
    ),
    "GKE": (
        [engine(version="1.7.24", runtime_configured=False)],
        {"driver": {"root": GKE}, "toolkit": Toolkit()},
        {"hostPaths": {"driverInstallDir": GKE}, "toolkit": {**ON, "installDir": GKE}},
    ),
    "a root that looks like YAML": (
        [engine()],
        {"driver": {"root": "/a: #b\nc"}},
        {"hostPaths": {"driverInstallDir": "/a: #b\nc"}},
    ),
    "MIG": (
        [engine()],
        {"smi": {"gpus": (SmiGpu("0", mig=False), SmiGpu("1", mig=True))}},
        {"migManager": OFF, "mig": {"strategy": "mixed"}},
    ),
}


@pytest.mark.parametrize(("engines", "given", "differences"), CASES.values(), ids=CASES)
def test_values(engines, given, differences):
    assert yaml.safe_load(text(*engines, **given)) == {**USUAL, **differences}


def test_the_comments_say_what_the_values_cannot():
    written = text(engine(version="1.6.20", restart_due=True))
    wanted = ("would not replace it", "Restart containerd", "runtimeClassName: nvidia")
    assert [words for words in wanted if words not in written] == []
    assert "runtimeClassName" not in text(engine(version="1.6.20", default_runtime="nvidia"))


def test_a_k3s_whose_restart_was_put_off_gets_its_values():
    assert "Restart k3s first" in text(engine("k3s", "1.34.1", runtime_configured=False, restart_due=True))


@pytest.mark.parametrize(
    ("engines", "changes", "named"),
    [
        ([], {}, "--engine"),
        ([engine()], {"driver": BARE.driver}, "no NVIDIA driver"),
        ([DOCKERS], {}, "disables CRI"),
        ([DOCKERS], {"toolkit": Toolkit()}, "disables CRI"),
        ([engine(config_error="line 3")], {}, "line 3"),
        ([engine(runtime_configured=False)], {}, r"nvidia_container_toolkit\.$"),
        ([engine(runtime_configured=False, restart_due=True)], {}, "has no nvidia runtime"),
        ([engine(runtime_configured=False, only_for_docker=True)], {}, r"_engines: \[auto, containerd\]"),
    ],
)
def test_values_that_could_not_work_are_refused(engines, changes, named):
    with pytest.raises(NodeError, match=named):
        text(*engines, **changes)


def test_the_runtime_class(capsys):
    assert cli.main(["kubernetes", "runtime-class"]) == 0
    assert yaml.safe_load(capsys.readouterr().out) == {
        "apiVersion": "node.k8s.io/v1",
        "kind": "RuntimeClass",
        "metadata": {"name": "nvidia"},
        "handler": "nvidia",
    }
