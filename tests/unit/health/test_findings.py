"""Each fault, planted in a healthy node, leads alone. What only looks like one is passed over."""

import json
from dataclasses import replace

import pytest

from plugins.module_utils.base.check import declared_in
from plugins.module_utils.base.host import Result
from plugins.module_utils.base.layout import GPU_RECORD
from plugins.module_utils.concerns.health.concern import HealthConcern
from plugins.module_utils.concerns.health.probe.node import PRODUCT_NAME
from plugins.module_utils.system.gpus.catalog.gpus import least_gpus
from plugins.module_utils.system.gpus.probe import smi
from plugins.module_utils.system.gpus.state import Census, PciDevice, Smi
from plugins.module_utils.system.packages.state import Package
from plugins.module_utils.system.stored_config.state import StoredConfig
from plugins.module_utils.workflows.doctor import diagnose
from tests.unit.builders import CHECKOUT, HEALTHY, KERNEL, gpu, kernel, kernels
from tests.unit.health import log_lines as lines
from tests.unit.health.log_lines import FELL, FELL_AT_PROBE, INIT, MISMATCH, NEEDS_OPEN, NO_GSP, NO_POWER, recovery
from tests.unit.health.machine import (
    FIRST,
    LOADING,
    SECOND,
    VIRTUALIZATION,
    WIDTH,
    examined,
    findings,
    leading,
    node,
    said,
    xid,
)

CAPTURES = sorted((CHECKOUT.parent / "shared/data/nvidia-smi/xml").glob("*.xml"))
UNLOADED = {"driver": {"loaded_modules": (), "loaded_version": ""}, "smi": Smi(), "devices": ()}
SMI_FAILS = {"smi": Smi("failed", "Unable to determine the device handle for GPU0000:00:1F.0: Unknown Error")}
PENDING, ECC = {"remapped_rows/remapped_row_pending": "Yes"}, {"ecc_errors/volatile/dram_uncorrectable": "4"}
MIG, PENDING_MIG = "mig_mode/current_mig", "mig_mode/pending_mig"
JOINED = {"fabric/state": "Completed", "fabric/status": "Success"}
EXCLUSIVE = {"compute_mode": "Exclusive_Process"}
CONTENT = {"gpu_recovery_action": "None"}
SLOW = "clocks_event_reasons/clocks_event_reason_"
LICENCE = "vgpu_software_licensed_product/license_status"
DCGM = "datacenter-gpu-manager"


def error(code, address="", call="cuInit"):
    return {"cuda": json.dumps([{"address": address, "outcome": "error", "call": call, "code": code}])}


def cannot_exit(outcome):
    """A thread that is stuck in the driver keeps the process, which has said what it found."""
    told = json.dumps([{"address": SECOND, "outcome": outcome, "call": "cuCtxSynchronize"}])
    return {"cuda": Result(-9, timed_out=True, so_far=told)}


def dcgm(*names, driver="580.126.20", **more):
    return {
        "platform": {"packages": {name: Package("1:3.3.9") for name in names}},
        "driver": {"library_version": driver, "loaded_version": driver},
        "kernels": kernels(kernel(version=driver)),
        **more,
    }


PLANTED = [
    (
        "health.off_the_bus",
        "fail",
        {"log": [FELL, recovery(0, 2)], **SMI_FAILS},
        "cycle",
    ),
    ("health.off_the_bus", "fail", {"log": FELL_AT_PROBE, "second": None}, f"{SECOND}: kernel log"),
    ("health.off_the_bus", "fail", {"log": [FELL, LOADING, INIT], "second": None}, "2 on the PCI bus, 1 in nvidia-smi"),
    ("health.off_the_bus", "fail", {"log": [NO_GSP, INIT, FELL], **SMI_FAILS}, "79"),
    ("health.off_the_bus", "fail", {"second": {"temperature/gpu_temp": "GPU is lost"}}, "it is lost"),
    (
        "health.too_few_gpus",
        "fail",
        {"nvswitches": (PciDevice("0000:e0:00.0", "1af1"),), "fabric": {"left_alone": True}},
        "8 expected",
    ),
    ("health.gpus_gone", "fail", {"census": Census(3, GPU_RECORD, (FIRST, SECOND, "0000:00:20.0"))}, "0000:00:20.0"),
    (
        "health.bar_unassigned",
        "fail",
        {"log": [lines.NO_BAR, LOADING], "second": None},
        "4G",
    ),
    ("health.firmware_not_loaded", "fail", {"log": [NO_GSP, INIT], "second": None}, "/lib/firmware/nvidia/550.163.01"),
    ("health.init_failed", "fail", {"log": [INIT] * 3, "second": None}, "3 times"),
    ("health.init_failed", "fail", {"log": [NO_POWER, INIT], "second": None}, "connect all"),
    ("health.init_failed", "fail", {"log": [*NEEDS_OPEN, INIT], "second": None}, "module_type: open"),
    (
        "driver.load_refused",
        "fail",
        {"log": [lines.UNKNOWN_SYMBOL], **UNLOADED},
        f"extra-{KERNEL}",
    ),
    (
        "driver.load_refused",
        "fail",
        {"log": [lines.UNKNOWN_KEY], **UNLOADED},
        "mokutil",
    ),
    (
        "driver.load_refused",
        "fail",
        {"log": [lines.OTHER_KERNEL], **UNLOADED},
        "dkms",
    ),
    ("driver.client_mismatch", "warn", {"log": [MISMATCH]}, "ollama"),
    (
        "health.xid",
        "fail",
        {"log": [xid(119, lines.GSP_TIMEOUT)], "smi": Smi("timed_out")},
        "GpuFirmware",
    ),
    (
        "health.xid",
        "fail",
        {"log": [xid(13), xid(62), xid(45)], "second": {"gpu_recovery_action": "Reset"}},
        "jobs: Xid 62.",
    ),
    ("health.xid", "fail", {"log": [xid(143), INIT], "second": None}, "and reboot it"),
    ("health.xid", "fail", {"log": [xid(95)], "second": CONTENT, **error(719, SECOND)}, f"-i {SECOND} -r"),
    (
        "health.xid",
        "warn",
        {"log": [xid(95)], "second": CONTENT, "cuda": '[{"address": "", "outcome": "ok"}]'},
        "since",
    ),
    ("health.xid", "fail", {"log": [lines.NVLINK_FATAL]}, "NVLink error"),
    (
        "health.xid",
        "fail",
        {"log": [recovery(0, 2)]},
        "and reboot it",
    ),
    ("health.xid", "fail", {"log": [xid(54)]}, "power cables"),
    ("health.xid", "warn", {"log": [xid(95)], "second": CONTENT}, "recovered"),
    ("health.xid", "warn", {"log": [xid(95), recovery(1, 0)]}, "recovered"),
    ("health.xid", "warn", {"log": [FELL, LOADING]}, "recovered"),
    ("health.xid", "warn", {"log": [xid(92)]}, "corrected"),
    ("health.xid", "warn", {"log": [xid(999)]}, "no action is known"),
    ("health.sxid", "fail", {"log": [lines.SWITCH_FATAL, xid(74)]}, "20034"),
    ("health.sxid", "warn", {"log": [lines.SWITCH_HOT]}, "cooling"),
    (
        "health.memory_failed",
        "fail",
        {"second": {"remapped_rows/remapped_row_failure": "Yes", **ECC}, "log": [xid(64)]},
        "replaced",
    ),
    ("health.memory_failed", "fail", {"second": {"ecc_errors/aggregate/sram_threshold_exceeded": "Yes"}}, "sram"),
    ("health.memory_failed", "warn", {"second": {"retired_pages/double_bit_retirement/retired_count": "61"}}, "61"),
    (
        "health.remap_pending",
        "fail",
        {"second": {**PENDING, **ECC}, "log": [xid(48)], **error(214, SECOND)},
        f"{SECOND} -r",
    ),
    ("health.remap_pending", "fail", {"second": {"retired_pages/pending_blacklist": "Yes"}}, "blacklist"),
    ("health.ecc_errors", "fail", {"second": ECC}, "4 uncorrectable"),
    ("health.ecc_errors", "fail", {"second": {"ecc_errors/volatile/double_bit/total": "2"}}, "2 uncorrectable"),
    ("health.reset_required", "fail", {"second": {"gpu_recovery_action": "Reboot"}}, "and reboot it"),
    ("health.reset_required", "fail", {"second": {"gpu_reset_status/reset_required": "Yes"}}, "-r"),
    (
        "health.reset_required",
        "fail",
        {"second": {"ecc_mode/current_ecc": "GPU requires reset"}, **error(46, SECOND)},
        "-r",
    ),
    ("health.unlicensed", "warn", {"second": {LICENCE: "Unlicensed"}}, "nvidia-gridd.service"),
    ("health.inforom_corrupt", "warn", {"smi": replace(node().smi, corrupt_inforom=True)}, "14"),
    ("health.slowdown", "warn", {"second": {f"{SLOW}hw_thermal_slowdown": "Active"}}, "airflow."),
    ("health.slowdown", "warn", {"second": {SLOW.replace("event", "throttle") + "hw_slowdown": "Active"}}, "twice"),
    (
        "health.ecc_pending",
        "warn",
        {"second": {"ecc_mode/current_ecc": "Enabled", "ecc_mode/pending_ecc": "Disabled"}},
        "of",
    ),
    ("health.settings_drift", "warn", {"parts": {"settings": StoredConfig('{"compute_mode": 2}')}}, "not prohibited"),
    ("health.narrow_link", "warn", {"second": {WIDTH: "4x"}}, "x4 of x16"),
    ("fabric.degraded", "warn", {"second": {**JOINED, "fabric/health/bandwidth": "Degraded"}}, "bandwidth"),
    ("fabric.degraded", "fail", {"second": {**JOINED, "fabric/health/summary": "Unhealthy"}}, "Unhealthy"),
    ("mig.no_instances", "fail", {"second": {MIG: "Enabled", PENDING_MIG: "Enabled"}}, "-mig 0"),
    ("mig.mode_pending", "fail", {"second": {MIG: "Enabled", PENDING_MIG: "Disabled"}}, "pending off"),
    ("mps.mode_left", "warn", {"second": EXCLUSIVE}, "-c DEFAULT"),
    ("dcgm.wrong_variant", "fail", dcgm(DCGM), "Install datacenter-gpu-manager-4-cuda13"),
    (
        "dcgm.wrong_variant",
        "fail",
        dcgm(f"{DCGM}-4-cuda13", gpus=(gpu("1db1"),)),
        "Install datacenter-gpu-manager-4-cuda12",
    ),
    ("health.cuda_failed", "fail", error(802), "Fabric Manager"),
    ("health.cuda_failed", "warn", {**error(802), "fabric": {"left_alone": True}}, "SYSTEM_NOT_READY"),
    ("health.cuda_failed", "fail", error(803), "ldconfig"),
    ("health.cuda_failed", "fail", error(804), "newer than the loaded"),
    ("health.cuda_failed", "fail", error(999), "nvidia-uvm"),
    ("health.cuda_failed", "fail", error(719, SECOND, "cuCtxSynchronize"), f"{SECOND}: cuCtxSynchronize returned 719"),
    ("health.cuda_failed", "warn", error(2, SECOND), "OUT_OF_MEMORY"),
    ("health.cuda_failed", "fail", {"cuda": Result(-9, timed_out=True)}, "hangs"),
    ("health.cuda_failed", "fail", cannot_exit("hung"), f"{SECOND}: cuCtxSynchronize did not return"),
    ("health.cuda_failed", "fail", cannot_exit("ok"), "the check did not return"),
    ("health.cuda_failed", "fail", {"cuda": Result(-11)}, "signal 11"),
]


@pytest.mark.parametrize(
    ("name", "status", "fault", "words"), PLANTED, ids=[f"{each[0]} {each[3]}" for each in PLANTED]
)
def test_a_fault_leads(live, name, status, fault, words):
    (found,) = leading(examined(live, **fault))
    assert (found.id, found.status) == (name, status)
    assert words in said(found)
    assert found.evidence
    assert found.fix


HEALTH_CHECKS = declared_in(*HealthConcern().checks())


def test_every_check_has_a_fault_here():
    assert {check.id for check in HEALTH_CHECKS} <= {name for name, *_ in PLANTED}


HARMLESS = {
    "nothing": {},
    "jobs' Xids": {"log": [xid(code) for code in (13, 31, 43, 45, 63, 68)]},
    "a job named like a message": {"log": [xid(31, "pid=7, name=Fatal, x"), f"audit: comm={xid(79)}"]},
    "NVLink errors that are not fatal": {"log": [lines.NVLINK_NONFATAL, lines.SWITCH_NONFATAL]},
    "firmware that the initramfs lacked": {"log": [NO_GSP, INIT]},
    "another module's signature": {"log": [lines.UNSIGNED]},
    "a mismatch before the reload": {"log": [MISMATCH, LOADING]},
    "repairs that are done": {
        "second": {"remapped_rows/remapped_row_unc": "4", "ecc_errors/aggregate/dram_uncorrectable": "9"}
    },
    "corrected errors": {"second": {"ecc_errors/volatile/dram_correctable": "70"}},
    "no right to the recovery action": {"second": {"gpu_recovery_action": "Insufficient Permissions"}},
    "a power cap": {"second": {f"{SLOW}sw_power_cap": "Active"}},
    "an idle link": {"second": {WIDTH: "8x", "performance_state": "P8"}},
    "a guest's link": {"second": {WIDTH: "8x", VIRTUALIZATION: "Pass-Through"}},
    "a link beside Grace": {"second": {WIDTH: "1x", "c2c_mode": "Enabled"}},
    "MIG in use": {"second": {MIG: "Enabled", PENDING_MIG: "Enabled", "mig_devices/mig_device/index": "0"}},
    "exclusive for a job": {"second": {**EXCLUSIVE, "processes/process_info/type": "C"}},
    "DCGM 3 with CUDA 12": dcgm(DCGM, driver="570.169"),
    "DCGM 4": dcgm(f"{DCGM}-4-core", f"{DCGM}-4-cuda13"),
    "a Python with no ctypes": {"cuda": Result(1, err="ModuleNotFoundError: No module named '_ctypes'")},
}


@pytest.mark.parametrize("name", HARMLESS)
def test_no_false_alarm(live, name):
    assert leading(examined(live, **HARMLESS[name])) == []


@pytest.mark.skipif(not CAPTURES, reason="no captures in ../shared/data/nvidia-smi/xml")
def test_no_real_capture_gets_a_warning(live):
    for capture in CAPTURES:
        listed = smi.parse(capture.read_text("utf-8"))
        state = examined(live, smi=listed, gpus=tuple(PciDevice(each.address, "20b0") for each in listed.gpus))
        assert [each for each in (check(state) for check in HEALTH_CHECKS) if each.status in ("warn", "fail")] == []


def test_a_jobs_xid_is_listed_with_its_action(live):
    found = findings(examined(live, log=[xid(31)] * 2))["health.xid"]
    assert found.status == "pass"
    assert found.evidence[0].startswith(
        f"{SECOND}: Xid 31, a job used a bad address: restart the job; kernel log at 102 s"
    )


def test_an_old_failure_to_start_is_not_blamed_for_a_version_mismatch(live):
    state = examined(live, log=[NO_GSP, INIT, MISMATCH], driver={"loaded_version": "535.1"}, **SMI_FAILS)
    assert [each.id for each in leading(state)] == ["driver.version_mismatch"]


def test_a_mismatch_is_forgotten_after_an_hour(live):
    state = examined(live, log=[MISMATCH])
    assert leading(replace(state, health=replace(state.health, log=replace(state.health.log, uptime=4000)))) == []


def test_without_the_log_its_checks_are_skipped_and_sysfs_still_tells(live):
    denied = Result(1, err="dmesg: read kernel buffer failed: Operation not permitted")
    found = findings(examined(live, log=denied))
    assert {found[check.id].status for check in HEALTH_CHECKS if check.shown_by_wait} == {"skip"}
    assert "not permitted" in found["health.xid"].summary
    live.put(f"/sys/bus/pci/devices/{SECOND}/config", b"\xff" * 64)
    assert [each.id for each in leading(examined(live, log=denied, **SMI_FAILS))] == ["health.off_the_bus"]


@pytest.mark.parametrize(("slot", "warns"), [("8", False), ("16", True)])
def test_a_narrow_slot_is_no_fault(live, slot, warns):
    live.pci(SECOND, "1eb8")
    live.put("/sys/devices/pci0/max_link_width", f"{slot}\n")
    assert bool(leading(examined(live, {WIDTH: "8x"}))) == warns


@pytest.mark.parametrize(
    ("machine", "gpus", "short"),
    [("g5.12xlarge", 2, True), ("g5.xlarge", 0, True), ("g5.16xlarge", 1, False), ("m5.large", 0, False)],
)
def test_the_machine_type_says_how_many_gpus_there_are(live, machine, gpus, short):
    live.put(PRODUCT_NAME, f"{machine}\n")
    state = examined(live, gpus=node().gpus[:gpus])
    assert [each.id for each in leading(state)] == (["health.too_few_gpus"] if short else [])


@pytest.mark.parametrize(
    ("name", "count"), [("DGXA100 920-23687-2531-001", 8), ("DGX-1 with V100", 8), ("DGX Spark", 0)]
)
def test_dgx_names(name, count):
    assert least_gpus(name) == count


@pytest.mark.parametrize(
    ("unit", "quiet"),
    [
        ("ExecStart=/usr/bin/nvidia-smi -c EXCLUSIVE_PROCESS", True),
        ("ExecStartPre=nvidia-smi --compute-mode=3\nExecStart=/usr/bin/nvidia-cuda-mps-control -f", False),
        ("ExecStart=/usr/bin/nvidia-smi -pm 1", False),
    ],
)
def test_a_unit_may_declare_the_compute_mode(live, unit, quiet):
    live.service("site.service", unit)
    assert (leading(examined(live, EXCLUSIVE)) == []) == quiet
    live.process(7, "0::/", comm="nvidia-cuda-mps")
    assert leading(examined(live, EXCLUSIVE)) == []


def test_what_holds_up_a_change_of_mig_mode_is_named_and_fails_no_run(live):
    live.process(7, "0::/", comm="nv-hostengine")
    live.link("/proc/7/fd/3", "/dev/nvidia0")
    live.process(8, "0::/", comm="sshd")
    modules = (*HEALTHY.driver.loaded_modules, "nvidia_drm")
    state = examined(live, {MIG: "Disabled", PENDING_MIG: "Enabled"}, driver={"loaded_modules": modules})
    assert leading(state)[0].evidence[-1] == "held by nv-hostengine, the module nvidia_drm"
    assert diagnose.blocking(state, False, False) == []


@pytest.mark.parametrize(
    ("second", "tried", "visible"),
    [
        ({"processes/process_info/type": "G"}, True, True),
        ({"processes/process_info/type": "M+C"}, False, True),
        ({"fb_memory_usage/free": "300 MiB"}, False, True),
        (EXCLUSIVE, False, True),
        ({"compute_mode": "Prohibited"}, False, True),
        ({MIG: "Enabled"}, False, False),
        ({VIRTUALIZATION: "Host VGPU"}, False, False),
    ],
)
def test_which_gpus_get_a_kernel(live, second, tried, visible):
    state = examined(live, second)
    (call,) = (each for each in live.calls if "GPUNODE_CUDA_CHECK" in each.line)
    assert FIRST in call.line
    assert (SECOND in call.line, SECOND in call.env["CUDA_VISIBLE_DEVICES"]) == (tried, visible)
    assert (f"{SECOND} was left alone" in said(findings(state)["health.cuda_failed"])) != tried


@pytest.mark.parametrize(
    "changes",
    [
        {"smi": Smi("timed_out")},
        {"driver": {"loaded_modules": ("nvidia",)}},
        {"devices": (replace(HEALTHY.devices[1], status="stale"),)},
    ],
)
def test_cuda_is_not_started_where_it_would_hang_or_change_the_node(live, changes):
    assert findings(examined(live, **changes))["health.cuda_failed"].status == "skip"
    assert {each.line for each in live.calls} <= {"/usr/bin/nvidia-smi", "dmesg"}
