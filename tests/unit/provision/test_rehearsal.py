"""What check mode says of the steps that follow from files which it does not write and packages which it lacks."""

import json

import pytest

from plugins.module_utils.base import layout
from plugins.module_utils.base.actions import merged
from plugins.module_utils.concerns.gres import apply as gres
from plugins.module_utils.concerns.gres.config import GresConfig
from plugins.module_utils.concerns.mig.config import parse_layout
from plugins.module_utils.concerns.modules import plan as modules
from plugins.module_utils.concerns.mps import apply as mps_actions
from plugins.module_utils.registry.concerns import CONCERNS
from plugins.module_utils.system.gpus.state import MigDevice, SmiGpu
from plugins.module_utils.system.steps.apply.unapplied import with_files
from plugins.module_utils.system.stored_config.state import StoredConfig
from plugins.module_utils.workflows.provision.activation import reboot_reasons
from plugins.module_utils.workflows.provision.apply import Rehearsal
from plugins.plugin_utils.rendering import for_module
from tests.unit.builders import (
    BARE,
    HEALTHY,
    KERNEL,
    OWN_UNITS,
    STOCK,
    VENDOR,
    changed,
    daemons,
    gpu,
    owner,
    role_variables,
)
from tests.unit.mig.machine import Machine
from tests.unit.mps import daemon

HALVES = {"devices": {"3g.20gb": 2}}


@pytest.fixture
def cut_by_hand(tmp_path):
    node = Machine(tmp_path, "8xa100")
    node.cut({"gpus": [0], "devices": {"1g.5gb": 3}})
    return node


def test_a_check_names_what_mig_stops_destroys_and_resets(cut_by_hand):
    cut_by_hand.active.add("nvidia-dcgm.service")
    assert list(map(str, cut_by_hand.cut(HALVES, check=True).actions)) == [
        "restart nvidia-dcgm.service",
        "destroy the MIG instances of GPU 0 (3 x 1g.5gb)",
        "reset GPU 1 (to change the MIG mode)",
        "change the MIG layout of GPUs 0-1 to 2 x 3g.20gb",
    ]
    assert cut_by_hand.changes() == []


@pytest.mark.parametrize("entry", [HALVES, {"enabled": False}, {"devices": {}}, {"devices": {"1g.5gb": 7}}])
def test_the_check_and_the_run_agree_on_what_is_destroyed_and_reset(cut_by_hand, entry):
    foreseen, real = cut_by_hand.cut(entry, check=True).actions, cut_by_hand.cut(entry)
    verbs, done = {each.verb for each in foreseen}, " ".join(real.done)
    assert foreseen == real.actions
    assert ("destroy" in verbs, "reset" in verbs) == ("-dgi" in done, " -r" in done)


def test_gres_conf_is_foreseen_for_the_layout_that_is_to_come(cut_by_hand):
    entries = [{"gpus": [0], **HALVES}]
    foreseen = gres.write(cut_by_hand, GresConfig(), check_mode=True, mig_layout=parse_layout("layout", entries))
    assert "1g.5gb" not in foreseen.after and "/dev/nvidia-caps/nvidia-capN" in foreseen.after
    cut_by_hand.cut(*entries)
    assert foreseen.gres == gres.write(cut_by_hand, GresConfig()).gres == "gpu:a100_3g.20gb:2,gpu:a100:1"


def test_mps_is_foreseen_for_the_gpus_as_the_other_roles_will_leave_them(tmp_path):
    node = daemon.Machine(tmp_path)
    node.mig.add(daemon.UUIDS[1])
    planned = {
        "mig_layout": [{"gpus": ["1"], "enabled": False}],
        "settings_change": True,
        "settings_rules": [{"gpus": ["0"], "compute_mode": "default"}],
    }
    steps, actions = mps_actions.converge(node.host, "", node.declare(gpus=[0, 1]), False, True, planned)
    assert steps[:-1] == [f"systemctl start {daemon.UNIT}", f"make {daemon.UUIDS[1]} exclusive"]
    assert str(actions[-1]) == "change MPS to serve GPUs 0-1 (exclusive compute mode, 100% of the threads)"
    assert set(node.modes.values()) == {"Default"} and node.systemctl() == []


def rehearsed(host, state, installed=None, force_reload=False, **options):
    for concern in CONCERNS:
        state = concern.once_installed(state, installed or {})
    rehearsal = Rehearsal(host, state, **options)
    rehearsal.now(force_reload)
    return rehearsal


def listed(rehearsal, configuring=()):
    return list(map(str, merged(rehearsal.actions(configuring))))


@pytest.mark.parametrize(("options", "due"), [({}, False), ({"NVreg_EnableMSI": 0}, True)])
def test_module_options_that_are_not_written_yet_make_a_reboot_due(node, options, due):
    files = map(for_module, modules.plan(HEALTHY, role_variables("nvidia_modules_", options=options)).files)
    before = node.read(layout.MODPROBE_CONFIG)
    rehearsal = Rehearsal.once_installed(with_files(node, files), "", {})
    assert ("the module options changed while the driver was loaded" in reboot_reasons(rehearsal.state)) is due
    assert rehearsal.state.systemd.reload_due
    assert node.read(layout.MODPROBE_CONFIG) == before and not node.exists(layout.RELOAD_DUE)


NEW_DRIVER = {"driver": {"version": "580", "type": "open", "kernels": [KERNEL]}}
WITH_UNITS = changed(BARE, systemd={"own_units": OWN_UNITS})


def test_a_first_driver_is_loaded_and_gets_its_daemon_and_nvidia_smi_is_never_asked(live):
    assert listed(rehearsed(live, WITH_UNITS)) == []
    assert listed(rehearsed(live, WITH_UNITS, NEW_DRIVER)) == [
        "load the driver",
        "create device nodes",
        "start the gpunode units",
        f"start {STOCK}",
    ]
    assert [each for each in live.calls if "nvidia-smi" in str(each)] == []


def test_nouveau_is_unloaded_or_makes_a_reboot_due(live):
    idle = changed(WITH_UNITS, gpus=(gpu(driver="nouveau"),), driver={"nouveau_blocked": True})
    assert listed(rehearsed(live, idle, NEW_DRIVER))[:2] == ["unload nouveau", "load the driver"]
    busy = rehearsed(live, changed(idle, driver={"nouveau_in_use": True}), NEW_DRIVER)
    assert (listed(busy), reboot_reasons(busy.state)) == ([], ["nouveau holds a GPU and cannot be unloaded"])


def test_another_driver_than_the_loaded_one_makes_a_reboot_due_and_leaves_the_gpus_unusable(live):
    rehearsal = rehearsed(live, HEALTHY, NEW_DRIVER)
    assert reboot_reasons(rehearsal.state) == ["driver 550.163.01 is loaded and 580 is installed"]
    assert not rehearsal.gpus_usable and rehearsed(live, HEALTHY).gpus_usable


def test_a_daemon_that_is_replaced_is_named_and_one_that_is_adopted_is_not(live):
    def with_owner(unit):
        owners = (owner(each, role="owner" if each == unit else "pass-through") for each in (STOCK, VENDOR))
        active = {**HEALTHY.systemd.active, VENDOR: "active"}
        state = changed(HEALTHY, persistenced=daemons(*owners, running=[VENDOR]), systemd={"active": active})
        return listed(rehearsed(live, state))

    assert with_owner(VENDOR) == []
    assert sorted(with_owner(STOCK)) == sorted([f"restart {STOCK}", f"restart {VENDOR}"])


def test_a_reload_that_takes_the_gpus_from_containers_is_named_or_waits_for_a_reboot(live):
    state = changed(HEALTHY, systemd={"reload_due": True, "reload_would_break": ("docker-1.scope",)})
    waiting = rehearsed(live, state)
    assert listed(waiting) == [] and "from 1 running container" in reboot_reasons(waiting.state)[0]
    forced = rehearsed(live, state, force_reload=True)
    assert "interrupt 1 running container(s) (systemd's reload takes their GPUs)" in listed(forced)
    assert reboot_reasons(forced.state) == []


def test_a_stored_layout_whose_unit_is_down_replaces_instances_with_no_variable_given(live):
    unit = "gpunode-mig.service"
    cut = SmiGpu(HEALTHY.gpus[0].address, mig=True, mig_devices=(MigDevice(0, 1, 0, profile="1g.5gb"),))
    state = changed(
        HEALTHY,
        smi={"gpus": (cut,)},
        parts={"mig": StoredConfig(json.dumps({"layout": [HALVES]}))},
        systemd={"own_units": (*OWN_UNITS, unit)},
    )
    assert listed(rehearsed(live, state)) == [
        "start the gpunode units",
        "destroy the MIG instances of GPU 0 (1 x 1g.5gb)",
        "change the MIG layout of GPU 0 to 2 x 3g.20gb",
    ]
    assert listed(rehearsed(live, state), configuring=["nvidia_mig"]) == ["start the gpunode units"]
    assert listed(rehearsed(live, state, left_out=["nvidia_mig"])) == []
    assert listed(rehearsed(live, changed(state, systemd={"active": {**state.systemd.active, unit: "active"}}))) == []
