"""A concern is in effect only where its module would do and say nothing, also of what check mode does not list."""

import json

import pytest

from plugins.module_utils.cli.steady import answer, in_effect
from plugins.module_utils.concerns.gres import apply as gres
from plugins.module_utils.concerns.gres.config import GresConfig
from plugins.module_utils.concerns.mig import catalog as mig
from plugins.module_utils.concerns.mps import apply as mps
from plugins.module_utils.concerns.settings import apply as settings
from plugins.module_utils.concerns.settings.catalog import RECORD
from plugins.module_utils.concerns.toolkit.catalog import SPEC
from plugins.module_utils.registry import probes
from plugins.module_utils.system.gpus.apply import reset
from plugins.module_utils.system.stored_config.catalog import SCHEMA, config_path
from plugins.plugin_utils import steady
from tests.unit.mig.machine import Machine
from tests.unit.mps import daemon
from tests.unit.provision.nodes import Node
from tests.unit.provision.test_schedule import WITHOUT_ENGINES, planned, provisioned

__all__ = ["provisioned"]
HALVES = {"gpus": ["0"], "devices": {"3g.20gb": 2}}
ALL = {"settings", "mig", "gres"}


def store(node, concern, **config):
    node.put(config_path(concern), json.dumps({"schema": SCHEMA, **config}))


def found(node):
    return in_effect(node, probes.everything(node, ""))


@pytest.fixture
def node(tmp_path, monkeypatch):
    monkeypatch.setattr("os.geteuid", lambda: 0)
    node = Machine(tmp_path, "8xa100")
    store(node, "mig", layout=[HALVES])
    store(node, "settings", per_gpu=[{"gpus": "all", "power_limit": "300"}])
    store(node, "gres", type="auto")
    assert found(node) == {}
    node.cut(HALVES)
    settings.restore(node)
    node.gres = gres.write(node, GresConfig())
    assert found(node) == {"settings": {}, "mig": {}, "gres": {"slurm_gres": node.gres.gres}}
    return node


def slurmd_has_the_former_file(node):
    node.answer("slurmd", "ActiveState=active\nInvocationID=first\n")
    gres.write(node, GresConfig(type="other"))
    gres.write(node, GresConfig())


def mig_on_at_the_next_reset(node):
    store(node, "mig", layout=[HALVES, {"gpus": ["1"], "enabled": False}])
    assert "mig" in found(node)
    node.smi("-i 1 -mig 1")
    assert node.layouts()[1] is None


def unsupported(node):
    store(node, "settings", per_gpu=[{"gpus": "all", "power_limit": "300", "locked_memory_clocks": "1215"}])
    node.answer("-lmc", "Setting locked Memory clocks is not supported.\n")
    assert any(each.unsupported for each in settings.restore(node))


def locked(node):
    """A reset of the GPU drops a lock unseen, so each run must send it."""
    store(node, "settings", per_gpu=[{"gpus": "all", "power_limit": "300", "locked_clocks": "1200"}])
    assert not any(each.unsupported for each in settings.restore(node))


@pytest.mark.parametrize(
    ("damage", "concerns"),
    [
        (lambda node: node.smi("-i 1 -pl 250"), {"settings"}),
        (lambda node: node.remove(RECORD), {"settings"}),
        (unsupported, {"settings"}),
        (locked, {"settings"}),
        (lambda node: node.cut({**HALVES, "devices": {"7g.40gb": 1}}), {"mig", "gres"}),
        (lambda node: reset.owe(node, "units", ["nvidia-dcgm.service"]), {"mig"}),
        (mig_on_at_the_next_reset, {"mig"}),
        (lambda node: node.put(mig.REBOOT_DUE), {"mig"}),
        (lambda node: node.put(SPEC, "{}"), {"mig"}),
        (lambda node: node.put(config_path("mig"), "{"), {"mig"}),
        (lambda node: node.put(node.gres.path, node.gres.after + "Name=nic\n"), {"gres"}),
        (slurmd_has_the_former_file, {"gres"}),
        (lambda node: node.plant(0, "nvmlInitWithFlags=999"), ALL),
    ],
)
def test_what_is_left_to_do_or_to_say_keeps_a_concern_from_being_in_effect(node, damage, concerns):
    damage(node)
    assert ALL - found(node).keys() == concerns


def test_the_doctor_is_left_to_the_phases_where_a_stored_config_is_not_in_effect(node, monkeypatch):
    monkeypatch.setattr("plugins.module_utils.cli.plan_facts.is_needless", lambda *_: True)
    assert "doctor" in answer(node, "", check_mode=True)
    locked(node)
    assert list(answer(node, "", check_mode=True)) == ["facts"]


@pytest.mark.parametrize(
    "damage",
    [
        daemon.Machine.crash,
        lambda node: node.modes.update({daemon.UUIDS[0]: "Default"}),
        lambda node: node.declare(active_thread_percentage=20),
        lambda node: node.declare(active_thread_percentage=50, gpus=[0]),
    ],
)
def test_mps_is_in_effect_only_with_its_daemon_its_gpus_their_mode_and_its_limits(tmp_path, damage):
    node = daemon.Machine(tmp_path)
    node.declare(active_thread_percentage=50)
    mps.start(node.host)
    assert "mps" in found(node.host)
    damage(node)
    assert "mps" not in found(node.host)


def test_a_plan_changes_nothing_only_if_its_files_are_there_and_its_tasks_would_find_all_in_effect(provisioned):
    def changes_nothing(in_effect=(), **variables):
        return steady.changes_nothing(planned(provisioned, **variables), {"in_effect": in_effect, "engines": {}}, {})

    assert changes_nothing()
    assert not changes_nothing(gpunode_boot_ready_timeout=7)
    assert not changes_nothing(nccl_settings={"NCCL_DEBUG": "WARN"})
    assert not changes_nothing(["gres"], slurm_gres_enabled=True)
    assert not changes_nothing(gpunode_mode="image")
    Node(provisioned, WITHOUT_ENGINES).run(["gres"], gpunode_mode="live", slurm_gres_enabled=True)
    assert changes_nothing(["gres"], slurm_gres_enabled=True)
    assert not changes_nothing(slurm_gres_enabled=True) and not changes_nothing()
