"""Every finding, on a healthy node and on one with just that fault."""

import pytest

from plugins.module_utils import summary
from plugins.module_utils.checks import causes, doctor, next_boot, registry, usable
from plugins.module_utils.checks.health import node as health
from plugins.module_utils.checks.setup import node as setup
from plugins.module_utils.state.hardware import DeviceNode, Smi, SmiGpu
from plugins.module_utils.state.node import State
from plugins.module_utils.state.services import Daemon, Docker, Toolkit
from tests.unit.builders import (
    BARE,
    HEALTHY,
    KERNEL,
    NEW_KERNEL,
    STOCK,
    VENDOR,
    changed,
    daemons,
    gpu,
    kernel,
    kernels,
    owner,
)

NOTHING_LOADED = {"loaded_modules": (), "loaded_version": ""}
ADOPTED = daemons(owner(STOCK, role="pass-through"), owner(VENDOR, role="owner"), running=[VENDOR])
IN_CONTAINER = Daemon(7, "docker-1.scope", in_container=True)


def uvm_node(**fields):
    return {"devices": (DeviceNode("/dev/nvidia-uvm", 508, 0, **fields),)}


def units(*owners, **fields):
    return {"persistenced": daemons(*owners, **fields)}


# Id, status, the change to a healthy node, and what the evidence must name.
FAULTS = [
    ("driver.not_installed", "fail", {"driver": BARE.driver, "kernels": BARE.kernels}, "libnvidia-ml"),
    ("driver.not_installed", "fail", {"driver": {"library_version": ""}}, "libcuda"),
    ("driver.no_boot_module", "fail", {"kernels": kernels(kernel(), kernel(NEW_KERNEL, None))}, NEW_KERNEL),
    ("driver.no_boot_module", "fail", {"kernels": kernels(kernel(companions=()))}, "nvidia.ko"),
    ("driver.no_boot_module", "fail", {"kernels": kernels(kernel(KERNEL, "535.1"))}, "535.1"),
    ("driver.secure_boot", "fail", {"kernels": {"signatures_enforced": True}}, "nvidia.ko"),
    ("driver.unsupported_gpu", "fail", {"gpus": (gpu("2901", ""),)}, "B200"),
    ("driver.unsupported_gpu", "warn", {"gpus": (gpu(), gpu("102d", "", "1f"))}, "K80"),
    ("driver.nouveau", "fail", {"gpus": (gpu(driver="nouveau"),)}, "0000:00:1e.0"),
    ("driver.not_loaded", "fail", {"driver": NOTHING_LOADED}, "nvidia.ko"),
    (
        "driver.not_loaded",
        "fail",
        {"driver": NOTHING_LOADED, "kernels": kernels(kernel(KERNEL, None), kernel(NEW_KERNEL))},
        KERNEL,
    ),
    ("driver.version_mismatch", "fail", {"driver": {"loaded_version": "535.1"}}, "535.1"),
    ("driver.upgrade_unfinished", "warn", {"upgrade": {"stage": "swapping"}}, "swapping"),
    ("driver.upgrade_unfinished", "warn", {"upgrade": {"stage": "damaged"}}, "upgrade.json"),
    ("devices.uvm_not_loaded", "fail", {"driver": {"loaded_modules": ("nvidia",)}}, "nvidia_uvm"),
    ("devices.missing", "fail", uvm_node(status="missing"), "/dev/nvidia-uvm"),
    ("devices.stale", "fail", uvm_node(status="stale", found="243:0"), "243:0"),
    ("devices.char_links", "warn", uvm_node(linked=False), "/dev/char/508:0"),
    ("health.smi_failed", "fail", {"smi": Smi("timed_out", "no answer")}, "no answer"),
    ("health.smi_failed", "fail", {"smi": Smi("failed", "Unknown Error")}, "Unknown Error"),
    ("health.gpu_missing", "fail", {"gpus": (gpu(), gpu(slot="1f"))}, "0000:00:1f.0"),
    ("persistenced.two_owners", "fail", units(owner(STOCK), owner(VENDOR)), VENDOR),
    (
        "persistenced.two_owners",
        "warn",
        {**units(owner(STOCK, enabled=False), owner(VENDOR), running=[VENDOR]), "systemd": {"active": {}}},
        VENDOR,
    ),
    ("persistenced.owner_gone", "fail", units(owner(STOCK, role="pass-through"), roles=ADOPTED.roles), VENDOR),
    ("persistenced.owner_gone", "fail", units(ADOPTED.owners[0], owner(VENDOR, role="owner", masked=True)), VENDOR),
    ("persistenced.owner_gone", "fail", units(owner(STOCK, role="owner", masked=True), stock_masked=True), STOCK),
    ("persistenced.two_daemons", "fail", units(running=[STOCK, VENDOR]), "101"),
    ("persistenced.not_running", "fail", units(owner(STOCK, role="owner")), STOCK),
    ("persistenced.not_running", "warn", units(owner(STOCK)), STOCK),
    ("persistenced.socket_missing", "fail", {"persistenced": {"socket": False}}, "/run/nvidia-persistenced/socket"),
    ("persistenced.mode_off", "fail", {"smi": {"gpus": (SmiGpu("0000:00:1e.0", persistence=False),)}}, "1e.0"),
    ("toolkit.docker_config", "fail", {"docker": {"config_error": "line 3"}}, "line 3"),
    ("toolkit.docker_config", "fail", {"toolkit": Toolkit()}, "nvidia-container-runtime"),
    ("toolkit.docker_config", "warn", {"docker": {"runtime_configured": False}}, "daemon.json"),
    ("toolkit.docker_restart_due", "warn", {"docker": {"runtimes": ("runc",)}}, "runc"),
    ("toolkit.docker_restart_due", "warn", {"pending": {"docker_restart": True}}, "containers"),
    ("boot.failed_unit", "fail", {"systemd": {"active": {STOCK: "failed"}}}, STOCK),
    ("boot.not_ready", "warn", {"systemd": {"active": {}}}, "gpunode-ready.target"),
]
IDS = [finding.id for finding in doctor.diagnose(HEALTHY)]
FABRIC_IDS = {name for name in IDS if name.startswith("fabric.") or "peermem" in name}  # in test_fabric_checks.py
COMPAT_IDS = {name for name in IDS if name.startswith("compat.")}  # in probes/test_libcuda.py
BAKE_IDS = {"image.identity", "image.drift"}  # in test_seal.py and test_manifest.py
BAKE_IDS |= {registry.FAULTS[check].id for check in next_boot.CHECKS}  # in test_gate.py
BAKE_IDS.add("driver.no_second_module")  # in test_second_type.py
BAKE_IDS.add("image.limits")  # in test_image_limits.py
HEALTH_IDS = {registry.FAULTS[check].id for check in health.RUNNING}  # in health/test_findings.py
HEALTH_IDS |= {"mig.layout_differs", "mig.two_managers"}  # in mig/test_wishes.py
HEALTH_IDS |= {name for name in IDS if name.startswith("mps.")}  # in mps/test_mps_daemon.py
HEALTH_IDS |= {"dcgm.not_running", "dcgm.no_metrics", "devices.gres_conf"}  # in test_dcgm.py and test_gres.py
SETUP_IDS = {registry.FAULTS[check].id for check in (*setup.ON_DISK, *setup.RUNNING)}  # in test_setup_faults.py
COMPLETE = {"health.incomplete"}  # in test_gaps.py
ENGINE_IDS = {name for name in IDS if name.startswith(("toolkit.", "cdi."))} - {name for name, *_ in FAULTS}


def findings(state, image=False):
    return {finding.id: finding for finding in doctor.diagnose(state, image)}


def test_a_healthy_node_passes_every_check():
    expected = {name: "skip" if name in FABRIC_IDS | BAKE_IDS | COMPAT_IDS else "pass" for name in IDS}
    statuses = {name: finding.status for name, finding in findings(HEALTHY).items()}
    assert statuses == {
        **expected,
        **{name: statuses[name] for name in HEALTH_IDS | SETUP_IDS | ENGINE_IDS},
    }  # in engines/test_findings.py


def test_ids_are_unique_and_each_has_a_fault_here():
    assert sorted(IDS) == sorted(
        {name for name, *_ in FAULTS}
        | FABRIC_IDS
        | BAKE_IDS
        | COMPAT_IDS
        | ENGINE_IDS
        | HEALTH_IDS
        | SETUP_IDS
        | COMPLETE
    )


@pytest.mark.parametrize(
    ("name", "status", "changes", "named"), FAULTS, ids=[f"{each[0]} {each[3]}" for each in FAULTS]
)
def test_a_fault_is_found_with_evidence_and_a_fix(name, status, changes, named):
    found = findings(changed(HEALTHY, **changes))
    assert list(found) == IDS
    assert found[name].status == status
    assert named in " ".join(found[name].evidence)
    assert found[name].fix
    assert name in [each.id for each in causes.leading(list(found.values()))]


@pytest.mark.parametrize(
    "changes",
    [
        pytest.param({"persistenced": ADOPTED}, id="adopted"),
        pytest.param(units(owner(STOCK), owner(VENDOR, masked=True), running=[STOCK]), id="masked rival"),
        pytest.param({"persistenced": {"daemons": (Daemon(100, STOCK), IN_CONTAINER)}}, id="a container's daemon too"),
        pytest.param(units(daemons=(IN_CONTAINER,)), id="only a container's daemon"),
        pytest.param({"gpus": (gpu(), gpu("2901", "vfio-pci", "1f"))}, id="a guest's GPU"),
        pytest.param(uvm_node(status="missing", essential=False), id="optional node"),
        pytest.param({"systemd": {"active": {**HEALTHY.systemd.active, "cron.service": "failed"}}}, id="other unit"),
        pytest.param({"docker": Docker(), "toolkit": Toolkit()}, id="no Docker"),
    ],
)
def test_no_false_alarm(changes):
    assert summary.problems(doctor.diagnose(changed(HEALTHY, **changes))) == []


@pytest.mark.parametrize("image", [False, True])
@pytest.mark.parametrize("state", [State(), State(live=False), BARE, changed(HEALTHY, gpus=())])
def test_every_state_gives_the_same_ids(state, image):
    assert [finding.id for finding in doctor.diagnose(state, image)] == IDS


@pytest.mark.parametrize(
    ("state", "name"),
    [
        (changed(HEALTHY, live=False), "driver.not_loaded"),
        (changed(HEALTHY, live=False), "persistenced.two_daemons"),
        (changed(HEALTHY, gpus=()), "driver.nouveau"),
        (changed(BARE, gpus=()), "driver.not_installed"),
        (changed(HEALTHY, smi=Smi()), "health.smi_failed"),
        (changed(HEALTHY, smi=Smi("timed_out")), "health.gpu_missing"),
        (changed(HEALTHY, smi=Smi("timed_out")), "persistenced.mode_off"),
        (changed(HEALTHY, docker={"config_readable": False}), "toolkit.docker_config"),
        (changed(HEALTHY, systemd={"running": False}), "boot.failed_unit"),
        (BARE, "devices.stale"),
    ],
)
def test_what_cannot_be_looked_at_is_skipped(state, name):
    assert findings(state)[name].status == "skip"


def test_a_due_reboot_excuses_only_what_it_will_mend():
    state = changed(HEALTHY, driver={"loaded_version": "535.1"}, docker={"config_error": "line 3"})
    now, after = ({each.id for each in doctor.blocking(state, False, due)} for due in (False, True))
    assert (now, after) == ({"driver.version_mismatch", "toolkit.docker_config"}, {"toolkit.docker_config"})


def test_only_what_stops_a_job_keeps_a_node_from_being_ready():
    state = changed(HEALTHY, persistenced={"socket": False}, **uvm_node(status="stale"))
    assert [each.id for each in usable.obstacles(state)] == ["devices.stale"]


def test_the_summary_names_gpus_driver_owner_engines_and_reboot():
    state = changed(HEALTHY, persistenced=ADOPTED)
    rows = dict(line.split(":", 1) for line in summary.describe(state, doctor.diagnose(state), ["new options"]))
    expected = {
        "GPUs": "1 x Tesla T4",
        "Driver": "550.163.01",
        "persistenced": VENDOR,
        "Engines": "docker (nvidia runtime)",
        "Reboot": "DUE: new options",
        "Checks": "PASS",
    }
    assert {label: rows[label].strip()[: len(start)] for label, start in expected.items()} == expected
