"""No change of MIG, MPS, the settings or gres.conf harms a running job without consent."""

import json

import pytest

from plugins.module_utils.actions import gpus, gres, mps, settings
from plugins.module_utils.errors import NodeError
from plugins.module_utils.plans.gres.wish import Wish
from plugins.module_utils.plans.mig import layout
from plugins.module_utils.plans.mig import plan as mig_plan
from plugins.module_utils.plans.mps import plan as mps_plan
from plugins.module_utils.plans.settings import plan as settings_plan
from plugins.module_utils.plans.settings import wishes as settings_wishes
from plugins.module_utils.probes import machine, processes
from plugins.module_utils.state.hardware import Holder
from plugins.module_utils.state.mps import Server
from plugins.module_utils.state.parts import Part
from tests.unit.builders import changed, wishes
from tests.unit.mig.machine import Machine
from tests.unit.mps import daemon

REFUSED = r"GPU 0000:10:00.0 would change under running work: python \(process 4242, train.service\).*interrupt_jobs"
HALVES = [{"devices": {"3g.20gb": 2}}]


@pytest.fixture
def busy(tmp_path, monkeypatch):
    """Two A100s. A job has the first open, and DCGM the second."""
    monkeypatch.setattr("os.geteuid", lambda: 0)
    node = Machine(tmp_path, "8xa100")
    node.holder(0, 4242, "python", "train.service")
    node.holder(1, 50, "nv-hostengine", "nvidia-dcgm.service")
    return node


def facts(node):
    return changed(gpus.look(node, ""), gpu_holders=processes.holders(node))


def differing(node, interrupt_jobs=False, **given):
    listed = settings.converge(node, settings_wishes.rules(given), False, "", False, interrupt_jobs)
    return [each.setting for each in listed if each.differs]


@pytest.mark.parametrize(
    ("setting", "value"),
    [
        ("compute_mode", "prohibited"),
        ("compute_mode", "exclusive_process"),
        ("locked_clocks", "600,1200"),
        ("application_clocks", "max"),
        ("power_limit", "min"),
    ],
)
def test_a_setting_that_restricts_a_job_needs_consent(busy, setting, value):
    before = facts(busy)
    with pytest.raises(NodeError, match=f"{setting} of {REFUSED}"):
        settings_plan.plan(before, wishes("nvidia_settings_", **{setting: value}))
    with pytest.raises(NodeError, match=REFUSED):
        differing(busy, **{setting: value})
    assert facts(busy) == before
    assert settings_plan.plan(before, wishes("nvidia_settings_", interrupt_jobs=True, **{setting: value}))["files"]
    assert differing(busy, gpus=[1], **{setting: value}) == [setting]
    assert differing(busy, interrupt_jobs=True, **{setting: value}) == [setting]
    assert differing(busy, **{setting: value}) == []


def test_lifting_a_restriction_and_ecc_need_none(busy):
    differing(busy, True, gpus=[0], power_limit="min", locked_clocks="600", compute_mode="prohibited")
    lifted = differing(busy, gpus=[0], power_limit="max", locked_clocks="default", compute_mode="default", ecc="off")
    assert sorted(lifted) == ["compute_mode", "ecc", "locked_clocks", "power_limit"]


@pytest.mark.parametrize(
    ("part", "wish", "plan"),
    [
        ("settings", {"per_gpu": [{"gpus": "all", "power_limit": "min"}]}, settings_plan.plan),
        ("mig", {"layout": HALVES}, mig_plan.plan),
    ],
)
def test_a_unit_that_is_down_does_not_bring_its_wish_back_under_a_job(busy, part, wish, plan):
    state = changed(facts(busy), parts={part: Part(json.dumps(wish))})
    with pytest.raises(NodeError, match=REFUSED):
        plan(state, wishes())
    assert not plan(changed(state, systemd={"active": {f"gpunode-{part}.service": "active"}}), wishes())["files"]


def test_mig_waits_for_a_job_that_has_only_opened_its_gpu(busy):
    with pytest.raises(NodeError, match=REFUSED):
        mig_plan.plan(facts(busy), wishes("nvidia_mig_", layout=HALVES))
    assert mig_plan.plan(facts(busy), wishes("nvidia_mig_", layout=HALVES, interrupt_jobs=True))["layout"]
    assert mig_plan.plan(facts(busy), wishes("nvidia_mig_", layout=[{"gpus": [1], **HALVES[0]}]))["layout"]


def test_a_served_gpu_is_not_made_exclusive_under_a_job_beside_the_server(tmp_path):
    node = daemon.Machine(tmp_path)
    node.declare()
    mps.start(node.host)
    node.modes[daemon.UUIDS[0]] = "Default"
    job = Holder(4242, "python", "train.service", (0,))
    state = changed(machine.everything(node.host), gpu_holders=(job,))
    with pytest.raises(NodeError, match="exclusive under running work: python"):
        mps_plan.plan(state, daemon.variables())
    assert mps_plan.plan(state, daemon.variables(interrupt_jobs=True))["force"]
    assert mps_plan.plan(changed(state, mps={"servers": (Server(900, "ACTIVE", (job,)),)}), daemon.variables())["files"]


def step_daemon(node, pid, title):
    node.process(pid, "0::/system.slice/slurmstepd.scope", (title,), "slurmstepd")


def test_gres_conf_does_not_change_under_slurm_jobs(busy):
    step_daemon(busy, 10, "/usr/sbin/slurmstepd infinity")
    gres.write(busy, Wish(type="first"))
    written = gres.write(busy, Wish())
    step_daemon(busy, 11, "slurmstepd: [77.batch]")
    step_daemon(busy, 12, "slurmstepd: [77.0]")
    assert not gres.write(busy, Wish()).changed
    idle_gpu = layout.entries("layout", [{"gpus": [1], **HALVES[0]}])
    for change in (
        lambda: gres.write(busy, Wish(type="other")),
        lambda: gres.write(busy, Wish(), check_mode=True, mig_layout=idle_gpu),
        lambda: gres.release(busy, ""),
    ):
        with pytest.raises(NodeError, match=r"under running Slurm jobs: 77\. .*interrupt_jobs"):
            change()
    assert busy.read(written.path) == written.after
    assert gres.release(busy, "", interrupt_jobs=True).changed
    assert gres.write(busy, Wish()).changed  # no job has a GPU from a file that was not there
