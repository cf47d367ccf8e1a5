"""What the optional concerns share: stored configs, units in the chain, and the choice of GPUs."""

import pytest

from plugins.module_utils.base import layout
from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.node_state import State
from plugins.module_utils.registry.concerns import boot_chain
from plugins.module_utils.system.gpus import gpu_choice
from plugins.module_utils.system.gpus.state import PciDevice, Smi, SmiGpu
from plugins.module_utils.system.stored_config import files, probe
from plugins.module_utils.system.stored_config.state import StoredConfig
from plugins.module_utils.system.systemd.state import Systemd
from plugins.plugin_utils.rendering import JINJA

UUID = "GPU-0a1b2c3d-0000-4000-8000-00000000abcd"
MIXED = State(
    gpus=(PciDevice("0000:10:00.0", "20b0"), PciDevice("0001:2a:00.0", "2330")),
    smi=Smi("ok", gpus=(SmiGpu("0000:10:00.0", "NVIDIA A100-SXM4-40GB"), SmiGpu("0001:2a:00.0", "H", UUID))),
)


@pytest.mark.parametrize(
    ("given", "indexes"),
    [
        *((each, [0, 1]) for each in (None, "ALL", "1, 0", [0, "h100"])),
        *((each, [0]) for each in (0, "10:00.0", "Tesla A100", "nvidia a100-sxm4-40gb", "20B0")),
        *((each, [1]) for each in (UUID.upper(), "00000001:2A:00.0", "0x233010DE", 2330)),
        ("T4", []),
    ],
)
def test_gpus_are_chosen(given, indexes):
    stored = gpu_choice.selectors("gpus", given)
    assert gpu_choice.selectors("gpus", stored) == stored
    assert gpu_choice.chosen(MIXED, stored) == [MIXED.smi.gpus[each] for each in indexes]


@pytest.mark.parametrize("given", [[], "", -1, 600.0, True, "A1000", "GPU-12", {"index": 0}, 2, "0000:11:00.0"])
def test_a_bad_choice_is_refused(given):
    with pytest.raises(NodeError, match=r"is empty|no way to choose|has no GPU"):
        gpu_choice.chosen(MIXED, gpu_choice.selectors("gpus", given))


def test_a_config_is_read_as_it_was_stored(image):
    file = files.stored("mig", {"layout": [1]})
    image.put(file.path, "\ufeff" + file.content.replace("\n", "\r\n"))
    assert {name: part.config for name, part in probe.probe(image, ["mig", "mps"]).items()} == {"mig": {"layout": [1]}}


@pytest.mark.parametrize("text", ["", "[]", '{"schema": 2}', "[" * 100_000], ids=len)
def test_a_damaged_config_is_named(image, text):
    image.put("/etc/gpunode/mps.json", text)
    assert probe.probe(image, ["mps"])["mps"].error.startswith("/etc/gpunode/mps.json")


def test_a_unit_takes_its_place_and_closes_no_cycle():
    state = State(systemd=Systemd(ordering={"basic.target": ("early.service",)}))
    variables = {"boot_chain": boot_chain(), "consumers": ["docker.service", "early.service"]}
    unit, *links = files.unit_files(state, variables, "mig", 60)
    template = '{% extends "part.service.j2" %}{% block description %}MIG{% endblock %}'
    assert {
        "Description=MIG",
        "After=gpunode-devices.service gpunode-ready.service gpunode-settings.service",
        "Before=gpunode-cdi.service gpunode-mps.service gpunode-gres.service gpunode-ready.target docker.service",
        "ExecStart=/usr/local/bin/gpunode boot mig",
    } <= set(JINJA.from_string(template).render(layout=layout, **unit.values).splitlines())
    assert [link.path.split("/")[-2] for link in links] == [
        "multi-user.target.wants",
        "gpunode-ready.target.requires",
    ]


def test_off_removes_all_that_on_wrote_and_otherwise_costs_nothing():
    written = [
        files.stored("mps", {}),
        *files.unit_files(State(), {"boot_chain": boot_chain(), "consumers": []}, "mps", 60),
    ]
    removed = files.no_files(State(parts={"mps": StoredConfig()}), "mps")
    assert sorted(each.path for each in removed) == sorted(each.path for each in written)
    assert files.no_files(State(), "mps") == []
