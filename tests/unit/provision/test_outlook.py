"""What check mode says of the steps that follow from files which it does not write."""

import json
from dataclasses import asdict

import pytest

from plugins.module_utils.base import layout
from plugins.module_utils.concerns.gres import apply as gres
from plugins.module_utils.concerns.gres.config import GresConfig
from plugins.module_utils.concerns.mig.config import parse_layout
from plugins.module_utils.concerns.modules import plan as modules
from plugins.module_utils.concerns.mps import apply as mps_actions
from plugins.module_utils.system.gpus.probe import hardware
from plugins.module_utils.system.gpus.state import MigDevice, SmiGpu
from plugins.module_utils.system.stored_config.state import StoredConfig
from plugins.module_utils.workflows.provision.apply import REBOOT_COSTS, foresee
from tests.unit.builders import (
    BARE,
    HEALTHY,
    OWN_UNITS,
    STOCK,
    VENDOR,
    Tree,
    changed,
    daemons,
    gpu,
    owner,
    role_variables,
)
from tests.unit.mig.machine import Machine
from tests.unit.mps import daemon

FIRST = "GPU 0 (0000:10:00.0)"
HALVES = {"devices": {"3g.20gb": 2}}


@pytest.fixture
def cut_by_hand(tmp_path):
    node = Machine(tmp_path, "8xa100")
    node.cut({"gpus": [0], "devices": {"1g.5gb": 3}})
    return node


def test_a_check_names_what_mig_stops_destroys_and_resets(cut_by_hand):
    cut_by_hand.active.add("nvidia-dcgm.service")
    assert cut_by_hand.cut(HALVES, check=True).outlook == [
        "stop nvidia-dcgm.service, and start it again afterwards",
        f"destroy the MIG instances of {FIRST}: 3 x 1g.5gb",
        f"leave {FIRST} with 2 x 3g.20gb",
        "reset GPU 1 (0000:2a:00.0), which drops settings made by hand; if it cannot be reset, a reboot is due",
        "leave GPU 1 (0000:2a:00.0) with 2 x 3g.20gb",
    ]
    assert cut_by_hand.changes() == []


@pytest.mark.parametrize("entry", [HALVES, {"enabled": False}, {"devices": {}}, {"devices": {"1g.5gb": 7}}])
def test_the_check_and_the_run_agree_on_what_is_destroyed_and_reset(cut_by_hand, entry):
    foreseen = " ".join(cut_by_hand.cut(entry, check=True).outlook)
    done = " ".join(cut_by_hand.cut(entry).done)
    assert ("destroy" in foreseen, "reset" in foreseen) == ("-dgi" in done, " -r" in done)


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
    steps = mps_actions.converge(node.host, "", node.declare(gpus=[0, 1]), False, True, planned)
    assert steps[:-1] == [f"systemctl start {daemon.UNIT}", f"make {daemon.UUIDS[1]} exclusive"]
    assert set(node.modes.values()) == {"Default"} and node.systemctl() == []


def test_gpus_that_answer_are_usable_on_a_node_that_has_no_unit_of_ours(cut_by_hand):
    assert foresee(cut_by_hand, hardware.gather_facts(cut_by_hand, ""), {})["gpus_usable"]
    cut_by_hand.remove_tree("/sys/module/nvidia")
    assert not foresee(cut_by_hand, hardware.gather_facts(cut_by_hand, ""), {})["gpus_usable"]


def with_options(tree, state, **options):
    files = [asdict(each) for each in modules.plan(state, role_variables("nvidia_modules_", options=options)).files]
    return foresee(tree, state, {"modules": {"files": files}})


def test_module_options_that_are_not_written_yet_make_a_reboot_due(tmp_path):
    tree = Tree(tmp_path)
    assert with_options(tree, HEALTHY) == {"gpus_usable": True, "reboot_reasons": [], "outlook": []}
    found = with_options(tree, HEALTHY, NVreg_EnableMSI=0)
    assert found["reboot_reasons"] == ["the module options would change while the driver is loaded"]
    assert found["outlook"] == [REBOOT_COSTS]
    assert with_options(tree, BARE, NVreg_EnableMSI=0)["reboot_reasons"] == []
    tree.put(layout.MODPROBE_CONFIG, "options nouveau modeset=0\noptions nvidia NVreg_EnableMSI=0\n")
    assert with_options(tree, HEALTHY, NVreg_EnableMSI=0)["reboot_reasons"] == []


def test_nouveau_is_unloaded_or_makes_a_reboot_due(tmp_path):
    idle = changed(BARE, gpus=(gpu(driver="nouveau"),))
    assert with_options(Tree(tmp_path), idle)["outlook"] == ["unload nouveau"]
    busy = with_options(Tree(tmp_path), changed(idle, driver={"nouveau_in_use": True}))
    assert busy["reboot_reasons"] == ["nouveau holds a GPU and cannot be unloaded"]


@pytest.fixture
def steps(tmp_path):
    return lambda state, left_out=(), **plans: foresee(Tree(tmp_path), state, plans, left_out=left_out)["outlook"]


def test_a_daemon_that_is_replaced_is_named_and_one_that_is_adopted_is_not(steps):
    found = daemons(owner(STOCK), owner(VENDOR), running=[VENDOR])
    state = changed(HEALTHY, persistenced=found, systemd={"own_units": (), "active": {VENDOR: "active"}})
    assert steps(state, persistenced={"owner": VENDOR}) == []
    assert steps(state, persistenced={"owner": STOCK, "keep_stray": False}) == [
        f"end nvidia-persistenced (process 100, {VENDOR}), and start it in {STOCK}"
    ]


def test_a_reboot_that_cannot_be_known_yet_is_named_with_its_condition(steps):
    assert "if it replaces driver 550.163.01" in steps(HEALTHY, driver={"work": "Driver 580"})[0]
    assert steps(BARE, driver={"work": "Driver 580"}) == []
    endangered = changed(HEALTHY, systemd={"reload_would_break": ("docker-1.scope",)})
    assert "takes the GPUs from 1 running container" in steps(endangered)[0]


def test_a_stored_layout_whose_unit_is_down_replaces_instances_with_no_variable_given(steps):
    unit = "gpunode-mig.service"
    cut = SmiGpu(HEALTHY.gpus[0].address, mig=True, mig_devices=(MigDevice(0, 1, 0, profile="1g.5gb"),))
    state = changed(
        HEALTHY,
        smi={"gpus": (cut,)},
        parts={"mig": StoredConfig(json.dumps({"layout": [HALVES]}))},
        systemd={"own_units": (*OWN_UNITS, unit)},
    )
    assert "which has 1 x 1g.5gb; declared: 2 x 3g.20gb" in steps(state)[1]
    assert steps(state, left_out=["nvidia_mig"]) == []
    assert steps(changed(state, systemd={"active": {**state.systemd.active, unit: "active"}})) == []
