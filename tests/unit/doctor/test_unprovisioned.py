"""Whole examinations of nodes that others have set up, and of nodes seen from inside a job."""

import os

import pytest

from plugins.module_utils.base import causes, layout
from plugins.module_utils.base.host import Result
from plugins.module_utils.base.layout import OPERATOR_DIRECTORY
from plugins.module_utils.workflows.doctor import diagnose
from plugins.module_utils.workflows.doctor.probe import full_probe
from tests.lab import layouts
from tests.unit.builders import KERNEL, VERSION
from tests.unit.health.machine import BOOT, report, stamped, xid

OPERATOR, GKE = layout.OPERATOR_ROOT, layout.GKE_ROOT
ADDRESS, OTHER = "0000:10:00.0", "0000:11:00.0"
NODES = {"nvidiactl": (195, 255), "nvidia0": (195, 0), "nvidia-uvm": (508, 0), "nvidia-uvm-tools": (508, 1)}
NO_DEVICES = Result(6, "No devices were found\n")


def vendors(tree, root="/", dev="/dev", device_id="2330", libraries="usr/lib64", version=VERSION):
    """One GPU, whose loaded driver lies under this root."""
    base = root.rstrip("/")
    tree.put("/etc/os-release", "ID=ubuntu\nVERSION_ID=22.04\n")
    tree.kernel(KERNEL, *([] if base else ["updates/nvidia.ko", "updates/nvidia-uvm.ko"]))
    tree.put("/proc/sys/kernel/osrelease", f"{KERNEL}\n")
    tree.pci(ADDRESS, device_id, driver="nvidia")
    tree.put(f"/proc/driver/nvidia/gpus/{ADDRESS}/information")
    tree.answer("/information", "Device Minor: 0\n")
    tree.put("/proc/devices", "Character devices:\n195 nvidia\n508 nvidia-uvm\n")
    tree.put("/proc/driver/nvidia/version", f"NVRM version: NVIDIA UNIX x86_64 Kernel Module  {version}  R\n")
    for module in ("nvidia", "nvidia_uvm"):
        tree.put(f"/sys/module/{module}/initstate", "live\n")
    for name in ("libnvidia-ml", "libcuda"):
        tree.library(f"{base}/{libraries}", version, name)
    tree.put(f"{base}/{libraries}/libcuda.so.{version}", layouts.written(version))
    tree.put(f"{base}/usr/bin/nvidia-smi")
    for name, numbers in NODES.items():
        tree.device(f"{dev}/{name}", *numbers)
        tree.link("/dev/char/{}:{}".format(*numbers), f"{dev}/{name}")
    tree.answer("nvidia-smi -q -x", report({ADDRESS: {}}))
    tree.answer("dmesg", BOOT)
    tree.answer("systemctl", "")
    return tree


def leading(tree):
    return {each.id: each for each in causes.leading(diagnose.diagnose(full_probe.read_state(tree)))}


def containerd(tree):
    tree.put("/usr/bin/containerd")
    tree.put("/usr/bin/kubelet")
    tree.answer("config dump", 'version = 2\n[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]\n')


@pytest.fixture
def operators(live):
    live.put(f"{OPERATOR_DIRECTORY}/nvidia-container-runtime")
    containerd(live)
    return vendors(live, OPERATOR, f"{OPERATOR}/dev")


@pytest.mark.parametrize("on_the_host", [{}, NODES, {"nvidia-uvm": (511, 0)}], ids=["none", "all", "a former one"])
def test_the_operators_driver_has_its_device_nodes_under_its_own_root(operators, on_the_host):
    for name, numbers in on_the_host.items():
        operators.device(f"/dev/{name}", *numbers)
    assert leading(operators) == {}


def test_the_operators_nvidia_smi_runs_under_its_root_with_its_own_c_library(operators):
    full_probe.read_state(operators)
    calls = [(each.line, each.env) for each in operators.calls if "nvidia-smi" in each.line or "CUDA" in each.line]
    assert calls == [(f"chroot {OPERATOR} /usr/bin/nvidia-smi{options}", None) for options in (" -q -x", "")]


@pytest.mark.parametrize(
    ("gone", "name"),
    [
        ([OPERATOR, "/sys/module", "/proc/driver"], "driver.not_installed"),
        (["/sys/module", "/proc/driver"], "driver.not_loaded"),
        (["/sys/module/nvidia_uvm"], "devices.uvm_not_loaded"),
    ],
)
def test_a_driver_that_a_pod_brings_is_not_mended_on_the_host(operators, gone, name):
    for path in gone:
        operators.remove_tree(path)
    assert "its pod" in leading(operators)[name].fix


def test_a_device_node_that_is_under_neither_root_is_missing(operators):
    del operators._special[f"{OPERATOR}/dev/nvidia-uvm"]
    assert list(leading(operators)["devices.missing"].evidence) == ["/dev/nvidia-uvm"]


def test_gke_needs_no_nvidia_runtime(live):
    containerd(vendors(live, GKE, libraries="lib64"))
    live.put("/usr/bin/dockerd")
    assert leading(live) == {}


@pytest.mark.parametrize("others", [(), (OTHER,)], ids=["alone", "beside one that works"])
def test_blackwell_binds_to_the_proprietary_module_and_then_fails(live, others):
    vendors(live, device_id="2901", version="580.65.06")
    for each in others:
        live.pci(each, "2330", driver="nvidia")
    live.answer("nvidia-smi -q -x", report({each: {} for each in others}) if others else NO_DEVICES)
    # open-gpu-kernel-modules 595.45.04, osinit.c
    live.answer("dmesg", BOOT + stamped(f"NVRM: GPU {ADDRESS}: RmInitAdapter failed! (0x22:0x56:884)"))
    (found,) = (each for each in leading(live).values() if each.status == "fail")
    assert found.id == "driver.unsupported_gpu"
    assert "nvidia_driver_module_type: open" in found.fix


@pytest.mark.parametrize("answer", [report({ADDRESS: {}}), Result(-9, timed_out=True)], ids=["listed", "hung"])
def test_a_bound_gpu_is_supported_until_nvidia_smi_misses_it(live, answer):
    vendors(live, device_id="2901").answer("nvidia-smi -q -x", answer)
    assert "driver.unsupported_gpu" not in leading(live)


@pytest.mark.parametrize("driver", ["vfio-pci", "nvgrace_gpu_vfio_pci", "pciback"])
def test_a_gpu_for_a_virtual_machine_is_no_fault(live, driver):
    vendors(live).pci(OTHER, "2330", driver=driver)
    assert leading(live) == {}


def test_a_virtual_function_is_no_gpu_of_its_host(live):
    vendors(live).pci("0000:10:00.4", "2330", driver="nvidia")
    live.link("/sys/devices/pci0/0000:10:00.4/physfn", f"../{ADDRESS}")
    assert leading(live) == {}


def test_a_system_container_runs_on_its_hosts_module(live):
    vendors(live).remove_tree("/boot")
    live.remove_tree("/lib/modules")
    assert leading(live) == {}


def test_a_module_that_modinfo_did_not_describe_is_not_called_unsigned(live):
    vendors(live).put("/sys/module/module/parameters/sig_enforce", "Y\n")
    assert leading(live) == {}


def test_the_only_gpu_has_left_the_bus_under_the_loaded_module(live):
    vendors(live).remove(f"/sys/bus/pci/devices/{ADDRESS}")
    live.answer("dmesg", BOOT + stamped(xid(79, "GPU has fallen off the bus.", ADDRESS)))
    live.answer("nvidia-smi -q -x", NO_DEVICES)
    assert list(leading(live)) == ["health.off_the_bus"]


@pytest.mark.parametrize("answer", [report({ADDRESS: {}}), NO_DEVICES], ids=["one of two", "none"])
def test_gpus_that_a_jobs_cgroup_withholds_are_not_lost(live, monkeypatch, answer):
    vendors(live).pci(OTHER, "2330", driver="nvidia")
    live.device("/dev/nvidia1", 195, 1)
    live.answer("/information", "Device Minor: 0\nDevice Minor: 1\n")
    live.answer("nvidia-smi -q -x", answer)
    assert {"health.gpu_missing", "health.smi_failed"}.intersection(leading(live))
    monkeypatch.setattr(os, "access", lambda path, mode: not path.endswith("/dev/nvidia1"))
    found = {each.id: each for each in diagnose.diagnose(full_probe.read_state(live))}
    assert [name for name, each in found.items() if each.status == "fail"] == []
    assert "/dev/nvidia1" in found["health.incomplete"].evidence[0]
