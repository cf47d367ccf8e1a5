"""Variables as people type them, which nodes are accepted, and the modules and boot plans."""

import json

import pytest

from plugins.module_utils.base import values
from plugins.module_utils.base.changes import RemoveFile
from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.concerns.modules import plan as modules
from plugins.module_utils.concerns.node import plan as node
from plugins.module_utils.concerns.readiness import plan as boot
from plugins.module_utils.system.gpus.gpu_choice import target_gpus
from plugins.module_utils.system.packages.state import Platform
from tests.unit.builders import BARE, ETC, changed, gpu, rendered, role_variables, settings


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (None, []),
        (["V100", "v100", "Tesla V100", "p3", "p3dn.24xlarge", "1DB1", "0x1db1", "10de:1db1"], ["1db1"]),
        ("g5.xlarge, NVIDIA T4,", ["2237", "1eb8"]),
        (["g5g.metal", "p6-b200.48xlarge", "rtx pro 6000"], ["1eb4", "2901", "2bb5"]),
        ([2330], ["2330"]),
        (["A100", "B200"], ["20b0", "2901"]),
    ],
)
def test_target_gpus(given, expected):
    assert target_gpus(given) == expected


@pytest.mark.parametrize("given", ["A800", "g4ad.xlarge", "m5.large", "1db", "1002:7362"])
def test_an_unknown_target_is_named(given):
    with pytest.raises(NodeError, match=f"gpunode_target_gpus.*{given}"):
        target_gpus([given])


@pytest.mark.parametrize(("given", "expected"), [(None, ""), ("/", "/"), (" //opt//d/ ", "/opt/d"), ("/a/../b", "/b")])
def test_driver_root(given, expected):
    assert values.driver_root(given) == expected


def test_consumers_become_service_names_once_each():
    assert values.consumers("docker, docker.service,k3s@a") == ["docker.service", "k3s@a.service"]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("mode", "bake"),
        ("mode", None),
        ("driver_root", "opt/driver"),
        ("driver_root", "/opt/my driver"),
        ("driver_root", "/opt\nExecStart=/x"),
        ("driver_root", "/opt/%i"),
        ("proxy", "127.0.0.1:3128"),
        ("consumers", ["../docker"]),
        ("consumers", ["docker kubelet"]),
    ],
)
def test_a_bad_value_names_its_variable(name, value):
    with pytest.raises(NodeError, match=f"gpunode_{name}"):
        node.plan(BARE, {**role_variables(), f"gpunode_{name}": value})


@pytest.mark.parametrize("value", ["http://u:S3cretPw@proxy.example", ["http_proxy=x"], True])
def test_proxy_env_is_a_mapping(value):
    with pytest.raises(NodeError, match=r"^proxy_env must be a mapping") as raised:
        node.plan(BARE, {**role_variables(), "environment": value})
    assert "S3cretPw" not in str(raised.value)


@pytest.mark.parametrize(
    ("changes", "mode", "skip"),
    [
        ({}, " Live ", ""),
        ({"platform": Platform("rocky", "9.6")}, "live", ""),
        ({"platform": Platform("ubuntu", "24.04")}, "live", ""),
        ({"gpus": (), "systemd": {"running": False}}, "image", ""),
        ({"gpus": ()}, "live", "no NVIDIA GPU"),
        ({"gpus": (), "platform": Platform("alpine", "3.22")}, "live", "no NVIDIA GPU"),
        ({"gpus": (gpu(driver="vfio-pci"),)}, "live", "vfio"),
    ],
)
def test_a_node_is_provisioned_or_skipped(changes, mode, skip):
    plan = node.plan(changed(BARE, **changes), role_variables(gpunode_mode=mode))
    assert bool(plan.skip) is bool(skip)
    assert skip in plan.skip


@pytest.mark.parametrize(
    ("changes", "given", "message"),
    [
        ({"platform": Platform("debian", "11", name="Debian 11")}, {}, "Debian 11 is not supported.*debian 12, 13"),
        ({"platform": Platform("ubuntu", "24.10", name="Ubuntu 24.10")}, {}, "not supported"),
        ({"platform": Platform()}, {}, "os-release"),
        ({"systemd": {"installed": False}}, {"gpunode_mode": "image"}, "systemd is not installed"),
        ({"systemd": {"running": False}}, {}, "not running.*gpunode_mode: image"),
        ({}, {"gpunode_driver_root": "/opt/typo"}, "/opt/typo.*libcuda"),
    ],
)
def test_a_node_is_refused_with_the_cause(changes, given, message):
    with pytest.raises(NodeError, match=message):
        node.plan(changed(BARE, **changes), role_variables(**given))


def test_the_driver_root_is_saved_for_the_boot_units():
    plan = node.plan(BARE, role_variables(gpunode_mode="image", gpunode_driver_root="/opt/d/"))
    assert json.loads(rendered(plan.files)["/etc/gpunode/node.json"]) == {"schema": 1, "driver_root": "/opt/d"}


def modprobe_lines(**given):
    return settings(
        rendered(modules.plan(BARE, role_variables("nvidia_modules_", **given)).files)["/etc/modprobe.d/gpunode.conf"]
    )


def test_by_default_only_nouveau_is_blocked():
    assert "blacklist nouveau" in modprobe_lines()
    assert not [line for line in modprobe_lines(options=None) if line.startswith("options nvidia")]


@pytest.mark.parametrize(
    ("given", "line"),
    [
        ({"options": {"NVreg_B": 0, "NVreg_A": "0x1f"}}, "options nvidia NVreg_A=0x1f NVreg_B=0"),
        ({"options": {"NVreg_A": True, "NVreg_B": False}}, "options nvidia NVreg_A=1 NVreg_B=0"),
        ({"options": {"NVreg_RegistryDwords": "A=1; B=2"}}, 'options nvidia NVreg_RegistryDwords="A=1; B=2"'),
        ({"uvm_options": {"uvm_disable_hmm": 1}}, "options nvidia-uvm uvm_disable_hmm=1"),
    ],
)
def test_module_options(given, line):
    assert line in modprobe_lines(**given)


@pytest.mark.parametrize(
    "options",
    [
        *({"NVreg_A": value} for value in ("1\nblacklist nvidia", "$(id)", "`id`", 'a"b', "a\\", "", None, [1])),
        {"NVreg_A NVreg_B": 1},
        {"nvreg_enablemsi": 1},
    ],
    ids=str,
)
def test_an_option_that_would_not_stay_text_or_would_be_ignored_is_refused(options):
    with pytest.raises(NodeError, match="nvidia_modules_options"):
        modprobe_lines(options=options)


def test_consumers_want_the_target_and_dropped_ones_are_released():
    files = boot.plan(changed(BARE, systemd={"consumers": ("docker.service", "old.service")}), role_variables()).files
    drop_in = settings(rendered(files)[f"{ETC}/docker.service.d/50-gpunode.conf"])
    assert drop_in == ["[Unit]", "Wants=gpunode-ready.target", "After=gpunode-ready.target"]
    removed = [each.path for each in files if isinstance(each, RemoveFile) and each.path.endswith(".conf")]
    assert removed == [f"{ETC}/old.service.d/50-gpunode.conf"]


def test_systemd_waits_longer_than_the_command_does():
    files = boot.plan(BARE, role_variables(gpunode_boot_ready_timeout=45)).files
    unit = dict(line.partition("=")[::2] for line in settings(rendered(files)[f"{ETC}/gpunode-ready.service"]))
    assert unit["ExecStart"].endswith("wait --at-boot --timeout 45")
    assert int(unit["TimeoutStartSec"]) > 90 + 90 + 45


@pytest.mark.parametrize("seconds", [0, -1, 10000, "2m", None])
def test_the_wait_must_be_bounded(seconds):
    with pytest.raises(NodeError, match="gpunode_boot_ready_timeout"):
        boot.plan(BARE, role_variables(gpunode_boot_ready_timeout=seconds))
