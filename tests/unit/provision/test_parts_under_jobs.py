"""No change of MIG, MPS, the settings or gres.conf harms a running job without consent."""

import json

import pytest

from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.concerns.gres import apply as gres
from plugins.module_utils.concerns.gres.config import GresConfig
from plugins.module_utils.concerns.mig import plan as mig_plan
from plugins.module_utils.concerns.mig.config import parse_layout
from plugins.module_utils.concerns.mps import apply as mps
from plugins.module_utils.concerns.mps import plan as mps_plan
from plugins.module_utils.concerns.mps.state import Server
from plugins.module_utils.concerns.settings import apply as settings
from plugins.module_utils.concerns.settings import config as settings_config
from plugins.module_utils.concerns.settings import plan as settings_plan
from plugins.module_utils.registry import probes
from plugins.module_utils.system.gpus.apply import gpus
from plugins.module_utils.system.gpus.state import Holder
from plugins.module_utils.system.processes.probe import processes
from plugins.module_utils.system.stored_config.state import StoredConfig
from tests.unit.builders import changed, role_variables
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
    return changed(gpus.gather_facts(node, ""), gpu_holders=processes.holders(node))


def differing(node, interrupt_jobs=False, **given):
    listed = settings.converge(node, settings_config.rules(given), False, "", False, interrupt_jobs)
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
        settings_plan.plan(before, role_variables("nvidia_settings_", **{setting: value}))
    with pytest.raises(NodeError, match=REFUSED):
        differing(busy, **{setting: value})
    assert facts(busy) == before
    assert settings_plan.plan(before, role_variables("nvidia_settings_", interrupt_jobs=True, **{setting: value})).files
    assert differing(busy, gpus=[1], **{setting: value}) == [setting]
    assert differing(busy, interrupt_jobs=True, **{setting: value}) == [setting]
    assert differing(busy, **{setting: value}) == []


def test_lifting_a_restriction_and_ecc_need_none(busy):
    differing(busy, True, gpus=[0], power_limit="min", locked_clocks="600", compute_mode="prohibited")
    lifted = differing(busy, gpus=[0], power_limit="max", locked_clocks="default", compute_mode="default", ecc="off")
    assert sorted(lifted) == ["compute_mode", "ecc", "locked_clocks", "power_limit"]


@pytest.mark.parametrize(
    ("concern", "config", "plan"),
    [
        ("settings", {"per_gpu": [{"gpus": "all", "power_limit": "min"}]}, settings_plan.plan),
        ("mig", {"layout": HALVES}, mig_plan.plan),
    ],
)
def test_a_unit_that_is_down_does_not_bring_its_config_back_under_a_job(busy, concern, config, plan):
    state = changed(facts(busy), parts={concern: StoredConfig(json.dumps(config))})
    with pytest.raises(NodeError, match=REFUSED):
        plan(state, role_variables())
    assert not plan(
        changed(state, systemd={"active": {f"gpunode-{concern}.service": "active"}}), role_variables()
    ).files


def test_mig_waits_for_a_job_that_has_only_opened_its_gpu(busy):
    with pytest.raises(NodeError, match=REFUSED):
        mig_plan.plan(facts(busy), role_variables("nvidia_mig_", layout=HALVES))
    assert mig_plan.plan(facts(busy), role_variables("nvidia_mig_", layout=HALVES, interrupt_jobs=True)).layout
    assert mig_plan.plan(facts(busy), role_variables("nvidia_mig_", layout=[{"gpus": [1], **HALVES[0]}])).layout


def test_a_served_gpu_is_not_made_exclusive_under_a_job_beside_the_server(tmp_path):
    node = daemon.Machine(tmp_path)
    node.declare()
    mps.start(node.host)
    node.modes[daemon.UUIDS[0]] = "Default"
    job = Holder(4242, "python", "train.service", (0,))
    state = changed(probes.everything(node.host), gpu_holders=(job,))
    with pytest.raises(NodeError, match="exclusive under running work: python"):
        mps_plan.plan(state, daemon.variables())
    assert mps_plan.plan(state, daemon.variables(interrupt_jobs=True)).force
    assert mps_plan.plan(changed(state, mps={"servers": (Server(900, "ACTIVE", (job,)),)}), daemon.variables()).files


def step_daemon(node, pid, title):
    node.process(pid, "0::/system.slice/slurmstepd.scope", (title,), "slurmstepd")


def test_gres_conf_does_not_change_under_slurm_jobs(busy):
    step_daemon(busy, 10, "/usr/sbin/slurmstepd infinity")
    gres.write(busy, GresConfig(type="first"))
    written = gres.write(busy, GresConfig())
    step_daemon(busy, 11, "slurmstepd: [77.batch]")
    step_daemon(busy, 12, "slurmstepd: [77.0]")
    assert not gres.write(busy, GresConfig()).changed
    idle_gpu = parse_layout("layout", [{"gpus": [1], **HALVES[0]}])
    for change in (
        lambda: gres.write(busy, GresConfig(type="other")),
        lambda: gres.write(busy, GresConfig(), check_mode=True, mig_layout=idle_gpu),
        lambda: gres.release(busy, ""),
    ):
        with pytest.raises(NodeError, match=r"under running Slurm jobs: 77\. .*interrupt_jobs"):
            change()
    assert busy.read(written.path) == written.after
    assert gres.release(busy, "", interrupt_jobs=True).changed
    assert gres.write(busy, GresConfig()).changed  # no job has a GPU from a file that was not there
