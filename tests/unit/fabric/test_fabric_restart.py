"""From H100 on, GPUs that have joined one Fabric Manager need a reset before the next starts (NVIDIA/nccl#1488)."""

import re

import pytest

from plugins.module_utils.base.finding import Waiver
from plugins.module_utils.concerns.fabric import boot as boot_step
from plugins.module_utils.concerns.fabric import probe as fabric
from plugins.module_utils.concerns.health.state import Health, KernelLog
from plugins.module_utils.registry import probes
from plugins.module_utils.system.gpus.catalog.fabric import JOINED_EARLIER
from plugins.module_utils.system.gpus.probe import hardware
from plugins.module_utils.system.gpus.state import Smi
from plugins.module_utils.system.kernels.probe import kernel_log
from plugins.module_utils.system.stored_config.state import StoredConfig
from plugins.module_utils.system.systemd.probe.unit_files import Units
from plugins.module_utils.workflows.doctor import diagnose
from plugins.module_utils.workflows.provision.activation import reboot_reasons
from plugins.module_utils.workflows.provision.apply import Activation
from tests.unit.builders import LIB, changed, gpu
from tests.unit.fabrics import B200, H100, MANAGER_UNIT, reporting, unit

ADDRESS = gpu().address
WAITING, A100 = reporting("In Progress", ""), reporting("", "")
# As driver 580's mem_multicast_fabric.c logs it, with the words of nvstatuscodes.h.
OUT_OF_SYNC = (
    "NVRM: nvCheckOkFailedNoLog: Check failed: NVLink fabric state cached by the driver is out of sync "
    "[NV_ERR_FABRIC_STATE_OUT_OF_SYNC] (0x00000087) @ mem_multicast_fabric.c:3119"
)


def finding(state, name):
    return next(each for each in diagnose.diagnose(state) if each.id == name)


def first_commands(fix):
    return re.search("`(.*?)`", fix)[1].split(" && ")


def running(pause=None, logged_at=None, gated=True, smi=(), **fabric_fields):
    log = KernelLog("", kernel_log.events([(logged_at, OUT_OF_SYNC)] if logged_at else []))
    units = unit(status="active", since=500, pause=pause, gated=gated)
    return changed(H100, fabric={"units": units, **fabric_fields}, health=Health(log), smi=dict(smi))


@pytest.mark.parametrize("machine_type", [H100, B200])
def test_the_fix_resets_gpus_that_have_joined(machine_type):
    found = finding(changed(machine_type, fabric={"units": unit()}), "fabric.not_running")
    stop, start = (f"systemctl {verb} {MANAGER_UNIT}" for verb in ("stop", "start"))
    # Persistence alone gets `In use by another client` (NVIDIA/NVSentinel#1690).
    off, on = (f"nvidia-smi -i {ADDRESS} -pm {mode}" for mode in (0, 1))
    assert first_commands(found.fix) == [stop, off, "nvidia-smi -r", on, start]
    assert "802" not in found.summary


@pytest.mark.parametrize("smi", [WAITING, A100])
def test_the_fix_only_starts_it_for_the_others(smi):
    found = finding(changed(H100, fabric={"units": unit()}, smi=smi), "fabric.not_running")
    assert first_commands(found.fix) == [f"systemctl start {MANAGER_UNIT}"]


def test_a_node_with_declared_settings_is_told_to_reboot():
    state = changed(H100, fabric={"units": unit()}, parts={"settings": StoredConfig()})
    fix = finding(state, "fabric.not_running").fix
    assert "reboot" in fix and "nvidia-smi -r" not in fix


@pytest.mark.parametrize(
    ("state", "status"),
    [
        pytest.param(running(), "pass", id="started once"),
        pytest.param(running(60, joined_earlier=(ADDRESS,)), "warn", id="our condition saw them"),
        pytest.param(running(0.1, joined_earlier=()), "pass", id="our condition saw that none had joined"),
        pytest.param(running(0.1, gated=False), "warn", id="a vendor's unit was restarted"),
        pytest.param(running(60, gated=False), "pass", id="there was time for a reset"),
        pytest.param(running(0.1, gated=False, smi=A100), "skip", id="A100"),
        pytest.param(running(logged_at=600), "fail", id="a job has met it"),
        pytest.param(running(60, logged_at=400, joined_earlier=()), "pass", id="it was mended since"),
        pytest.param(running(0.1, logged_at=400, joined_earlier=(ADDRESS,)), "fail", id="a mere restart mends nothing"),
        pytest.param(changed(running(), health=Health(KernelLog("dmesg is denied"))), "skip", id="no log"),
    ],
)
def test_a_manager_that_runs_again(state, status):
    assert finding(state, "fabric.restarted").status == status


def test_the_kernels_message_outlasts_its_line_in_the_log(live):
    kernel_log.write_remembered(live, kernel_log.events([(600, OUT_OF_SYNC)]))
    state = changed(running(), health=Health(KernelLog("", tuple(kernel_log.read_remembered(live)))))
    assert finding(state, "fabric.restarted").status == "fail"


@pytest.mark.parametrize(("smi", "starts"), [(reporting(), False), (WAITING, True), (A100, True)])
@pytest.mark.parametrize("status", ["inactive", "failed"])
@pytest.mark.parametrize("waivers", [(), (Waiver("fabric.not_running", "Known"),)], ids=["", "waived"])
def test_a_run_asks_for_a_reboot_in_place_of_the_start(live, monkeypatch, smi, starts, status, waivers):
    state = changed(H100, fabric={"units": unit(status=status)}, smi=Smi(), waivers={"entries": waivers})
    monkeypatch.setattr(probes, "with_services", lambda *_: state)
    monkeypatch.setattr(hardware, "with_smi", lambda host, found: changed(found, smi=Smi("ok", **smi)))
    activation = Activation(live, "/")
    live.answer("systemctl", "")
    activation.now(force_reload=False)
    assert (f"systemctl start {MANAGER_UNIT}" in activation.done) is starts
    if not starts:
        assert "GPUs need a reset" in " ".join(reboot_reasons(activation.state))


@pytest.mark.parametrize(
    ("pause", "smi", "noted"),
    [
        (None, None, None),
        (0.1, Smi("ok", **reporting()), (ADDRESS,)),
        (90, Smi("ok", **WAITING), ()),
        (0.1, Smi("failed"), None),
    ],
    ids=["the boot's start asks nothing", "no reset", "after a reset", "nvidia-smi fails"],
)
def test_the_units_condition_notes_who_had_joined(live, monkeypatch, pause, smi, noted):
    state = changed(H100, fabric={"units": unit(status="activating", pause=pause)})
    if pause:
        live.put(JOINED_EARLIER, "0000:ff:00.0")
    live.pci("0000:05:00.0", "22a3", "068000")  # an NVSwitch
    monkeypatch.setattr(boot_step, "with_fabric", lambda *_: state)
    monkeypatch.setattr(hardware, "with_smi", lambda host, found: changed(found, smi=smi) if smi else pytest.fail())
    assert boot_step.admit(live, "manager") == 0
    assert fabric.probe(live, state, Units(live)).joined_earlier == noted


def test_a_note_does_not_outlive_a_reset_when_systemd_has_forgotten_the_units_times(live, monkeypatch):
    """It forgets those of a unit that it unloads, as between the removal of one package and the next."""
    state = changed(H100, fabric={"units": unit(status="activating"), "joined_earlier": (ADDRESS,)})
    live.put(JOINED_EARLIER, ADDRESS)
    live.pci("0000:05:00.0", "22a3", "068000")  # an NVSwitch
    monkeypatch.setattr(boot_step, "with_fabric", lambda *_: state)
    monkeypatch.setattr(hardware, "with_smi", lambda host, found: changed(found, smi=WAITING))
    boot_step.admit(live, "manager")
    assert fabric.probe(live, state, Units(live)).joined_earlier == ()


@pytest.mark.parametrize(("ended", "stopped", "pause"), [(0, 0, None), (0, 499, None), (490, 499.75, 0.25)])
def test_the_pause_comes_from_systemds_times(live, ended, stopped, pause):
    """A start that failed ends no earlier run."""
    live.put(f"{LIB}/{MANAGER_UNIT}", "[Service]\nExecStart=/usr/bin/nv-fabricmanager\n")
    live.put("/run/systemd/system/.keep", "")
    moments = {"ActiveExit": ended, "InactiveEnter": stopped, "InactiveExit": 500}
    shown = "".join(f"{name}TimestampMonotonic={int(value * 1e6)}\n" for name, value in moments.items())
    live.answer("systemctl show", f"ActiveState=active\n{shown}")
    found = fabric.probe(live, H100, Units(live)).unit("manager")
    assert (found.since, found.pause) == (500, pause)
