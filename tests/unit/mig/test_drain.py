"""When a change of layout drains the node, and when the node returns."""

from dataclasses import replace

import pytest

from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.concerns.mig import catalog
from plugins.module_utils.concerns.mig.apply import Partitioner
from plugins.module_utils.concerns.mig.config import parse_layout
from plugins.module_utils.registry import probes
from plugins.module_utils.system.stored_config.catalog import config_path
from plugins.plugin_utils.rollout import mig
from plugins.plugin_utils.rollout.node import Node
from tests.unit.builders import changed
from tests.unit.mig.test_config_and_plan import HALVES, declared, plan
from tests.unit.provision.nodes import BASE
from tests.unit.provision.test_schedule import planned

HEALTHY = {"blocking": [], "reboot_reasons": [], "status": "pass", "findings": []}
OURS, FREE = {"node": "n", "ours": True}, {"node": "n", "ours": False}


def node(scheduler="slurm", needed=True, status=FREE, gres="(null)", **more):
    rollout = {"scheduler": scheduler, "host": "head"}
    return Node(
        "n", plan={"needed": needed}, rollout=rollout, scheduler_node=status, scheduler_result={"gres": gres}, **more
    )


@pytest.fixture
def cut(a100):
    a100.cut(HALVES)
    return changed(declared(a100, HALVES), systemd={"active": {catalog.UNIT: "active", "slurmd.service": "active"}})


def test_only_a_change_with_consent_is_planned_with_a_drain(cut):
    whole = [{"devices": {"7g.40gb": 1}}]
    assert plan(cut, whole, drain="Yes").drain and plan(cut, enabled=False, drain=True).drain
    for idle in (plan(cut, whole), plan(cut, [HALVES], drain=True), plan(cut, whole, image=True, drain=True)):
        assert not (idle.drain or idle.needs().drain or idle.needs().finish)


def test_a_stored_layout_that_the_run_would_restore_drains_too(a100):
    state = changed(declared(a100, HALVES), systemd={"own_units": (catalog.UNIT,)})
    restoring = plan(state, drain=True)
    assert plan(state).layout == restoring.layout and not plan(state).drain
    assert restoring.drain and restoring.layout[0]["devices"] == HALVES["devices"]


def test_an_earlier_drain_is_known_from_the_facts_and_brings_gres_conf(a100):
    a100.put(catalog.DRAINED, "slurm\n")
    a100.put(config_path("gres"), '{"schema": 1}')
    state = probes.everything(a100)
    needs = plan(state).needs()
    assert (state.pending.mig_drain, needs.drain, needs.finish, needs.concerns) == ("slurm", True, True, ["gres"])
    assert not plan(state, image=True).needs().drain


def test_the_node_returns_after_the_other_roles_have_finished(image):
    run = planned(image, state=changed(BASE, pending={"mig_drain": "slurm"}), slurm_gres_enabled=True)
    assert run["drain"] and run["roles"]["finish"] == ["slurm_gres", "nvidia_mig"]


def test_assuming_idle_gpus_passes_over_jobs_but_not_over_a_layout_that_does_not_fit(a100):
    a100.holder(0, 4242, "python", "train.service")
    with pytest.raises(NodeError, match="in use"):
        Partitioner(a100, parse_layout("layout", [HALVES])).predict()
    Partitioner(a100, parse_layout("layout", [HALVES])).predict(assume_idle=True)
    with pytest.raises(NodeError, match="does not fit"):
        Partitioner(a100, parse_layout("layout", [{"devices": {"3g.40gb": 1}}])).predict(assume_idle=True)


@pytest.mark.parametrize(
    ("given", "flagged", "now", "earlier"),
    [
        (node(), "", True, False),
        (node("none", status={}), "", False, False),
        (node(status=OURS), "slurm", True, True),
        (node(needed=False, status=OURS), "slurm", False, True),
        (node(needed=False), "slurm", False, False),  # a person has returned it
        (node("tasks", needed=False, status={}), "tasks", False, True),
    ],
)
def test_whose_drain_it_is(given, flagged, now, earlier):
    assert mig.decide(given, flagged) == mig.Drain(now, earlier)


@pytest.mark.parametrize(
    ("given", "flagged", "message"),
    [
        (node(status=OURS), "", "A driver upgrade has left the node drained"),
        (node(), "tasks", "drain: tasks, and this run has slurm"),
        (node(needed=False, status={"msg": "timed out"}), "slurm", "cannot be asked from head: timed out"),
    ],
)
def test_a_drain_that_cannot_be_finished_is_refused(given, flagged, message):
    with pytest.raises(NodeError, match=message):
        mig.decide(given, flagged)


@pytest.mark.parametrize(
    ("in_slurm", "actual", "fits"),
    [
        ("(null)", "gpu:a100:8", True),
        ("gpu:A100:7(S:0-1),gpu:a100_3g.20gb:2(S:0),nic:1", "gpu:a100_3g.20gb:2,gpu:a100:7", True),
        ("gpu:a100:8", "gpu:a100_7g.40gb:1,gpu:a100:7", False),
        ("gpu:8", "gpu:a100_7g.40gb:1,gpu:a100:7", True),
        ("gpu:8", "gpu:a100_3g.20gb:2,gpu:a100:7", False),
        ("gpu:8,mps:800(S:0)", "gpu:a100_7g.40gb:1,gpu:a100:7,mps:700", False),
        ("gpu:8,mps:a100:700", "gpu:a100_7g.40gb:1,gpu:a100:7,mps:700", True),
    ],
)
def test_whether_gres_fits(in_slurm, actual, fits):
    assert mig.gres_fits(in_slurm, actual) is fits


@pytest.mark.parametrize(
    ("scheduler", "gres", "stale", "reason", "restart"),
    [
        ("slurm", "gpu:a100_3g.20gb:4", True, "", True),
        ("slurm", "gpu:a100_3g.20gb:4", False, "", False),
        ("slurm", "gpu:a100:2", True, "slurm.conf needs Gres=gpu:a100_3g.20gb:4", False),
        ("tasks", "", True, "slurmd has read the gres.conf from before the MIG change", False),
        ("tasks", "", False, "", False),
    ],
)
def test_slurmd_is_restarted_only_into_a_gres_that_fits(cut, scheduler, gres, stale, reason, restart):
    written = {"restart_due": stale, "ansible_facts": {"slurm_gres": "gpu:a100_3g.20gb:4"}}
    verdict = mig.fitness(cut, HEALTHY, node(scheduler, gres=gres), written)
    assert (verdict.reason, verdict.restart_slurmd) == (reason, restart)


def test_anothers_gres_conf_is_judged_by_the_doctor_and_by_the_count(cut):
    assert mig.fitness(cut, HEALTHY, node(gres="gpu:3g.20gb:4"), {}) == mig.Fitness(restart_slurmd=True)
    assert "Gres=" in mig.fitness(cut, HEALTHY, node(gres="gpu:a100:2"), {}).reason
    warned = {**HEALTHY, "findings": [{"id": "devices.gres_conf", "status": "warn"}]}
    assert "gres.conf" in mig.fitness(cut, warned, node(gres="gpu:4"), {}).reason


def test_a_node_that_does_not_work_yet_stays_drained(cut):
    def reason(state=cut, **doctor):
        return mig.fitness(state, {**HEALTHY, **doctor}, node("kubernetes"), {}).reason

    assert reason() == reason(reboot_reasons=["ECC"], status="warn") == ""
    assert reason(blocking=["cuda.init"]).endswith("cuda.init")
    assert reason(reboot_reasons=["a new driver"], status="fail") == "a reboot is due: a new driver"
    uncut = tuple(replace(gpu, mig_devices=()) for gpu in cut.smi.gpus)
    assert "do not have their MIG layout" in reason(changed(cut, smi={"gpus": uncut}))


def test_after_a_failure_only_an_unchanged_node_returns():
    results = {"mine": {"failed": True, "msg": "other"}, "__nvidia_mig_change": {"failed": True, "msg": "No room"}}
    assert mig.after_failure(node(stage="drain"), False, results).reason == ""
    assert mig.after_failure(node(stage="drain"), True, results).reason == "the MIG change failed: No room."
    assert "see the run's output" in mig.after_failure(node(stage="swap"), False, {}).reason
