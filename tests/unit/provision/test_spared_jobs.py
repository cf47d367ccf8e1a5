"""The fabric, nvidia-persistenced and a reboot all wait for running jobs."""

import pytest

from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.concerns.fabric import plan as fabric
from plugins.module_utils.concerns.persistenced import plan as persistenced
from plugins.module_utils.system.gpus.state import Holder
from plugins.module_utils.workflows.provision.activation import reboot_obstacle
from plugins.module_utils.workflows.provision.apply import Rehearsal
from tests.unit.builders import HEALTHY, STOCK, VENDOR, changed, daemons, owner, role_variables
from tests.unit.fabrics import H100, MANAGER_UNIT, T4, reporting, unit

JOB = Holder(4242, "python3", "train.service")
# As A100, which tells no state of the fabric.
BUSY = changed(H100, gpu_holders=(JOB,), smi=reporting("", ""))
DOWN = changed(BUSY, fabric={"units": unit(status="failed")})
# The vendor's script starts the daemon and a job.
SHARED_UNIT = changed(
    HEALTHY,
    persistenced=daemons(owner(STOCK), owner(VENDOR), running=[VENDOR]),
    systemd={"active": {VENDOR: "active"}},
    gpu_holders=(Holder(100, "nvidia-persiste", VENDOR), Holder(4242, "python3", VENDOR)),
)
REPLACE = {"nvidia_persistenced_on_conflict": "replace"}


@pytest.mark.parametrize(
    "state",
    [DOWN, changed(BUSY, fabric={"installed": {}, "units": {}})],
    ids=["failed", "about to be installed"],
)
def test_fabric_manager_is_not_started_under_a_job(state):
    with pytest.raises(NodeError, match=r"python3 \(process 4242.*start Fabric Manager.*gpunode.core.upgrade"):
        fabric.plan(state, role_variables(driver_source="nvidia"))


@pytest.mark.parametrize(
    ("state", "given"),
    [
        pytest.param(BUSY, {}, id="it runs"),
        pytest.param(changed(DOWN, gpu_holders=()), {}, id="idle"),
        pytest.param(DOWN, {"interrupt_jobs": True}, id="consent"),
        pytest.param(DOWN, {"image": True}, id="an image starts nothing"),
        pytest.param(DOWN, {"nvidia_fabric_enabled": False}, id="left to others"),
        pytest.param(changed(DOWN, smi=reporting("In Progress", "")), {}, id="the job waits for the fabric"),
        pytest.param(changed(DOWN, smi=reporting()), {}, id="it stays down until the GPUs are reset"),
        pytest.param(changed(DOWN, systemd={"jobs": {MANAGER_UNIT: "waiting"}}), {}, id="the boot starts it"),
        pytest.param(changed(T4, gpu_holders=(JOB,)), {}, id="no switches"),
    ],
)
def test_the_fabrics_plan_passes_where_no_job_is_harmed(state, given):
    assert fabric.plan(state, role_variables(driver_source="nvidia", **given)).files


@pytest.mark.parametrize("state", [SHARED_UNIT, changed(SHARED_UNIT, gpu_holders=(JOB,))], ids=["its unit", "another"])
def test_the_daemon_is_not_replaced_under_a_job(state):
    with pytest.raises(NodeError, match=f"python3.*would stop {VENDOR}"):
        persistenced.plan(state, role_variables(**REPLACE))


@pytest.mark.parametrize(
    ("state", "given", "new_owner"),
    [
        (SHARED_UNIT, {}, VENDOR),
        (SHARED_UNIT, {**REPLACE, "interrupt_jobs": True}, STOCK),
        (changed(SHARED_UNIT, gpu_holders=SHARED_UNIT.gpu_holders[:1]), REPLACE, STOCK),
        (changed(HEALTHY, persistenced=daemons(owner(STOCK)), systemd={"active": {}}, gpu_holders=(JOB,)), {}, STOCK),
    ],
    ids=["adopted", "consent", "idle", "no daemon runs yet"],
)
def test_the_daemon_is_settled_where_no_job_is_harmed(state, given, new_owner):
    assert persistenced.plan(state, role_variables(**given)).owner == new_owner


@pytest.mark.parametrize("spare_jobs", [True, False])
@pytest.mark.parametrize(
    ("state", "step"),
    [
        (DOWN, f"systemctl start {MANAGER_UNIT}"),
        (
            changed(SHARED_UNIT, persistenced={"roles": {STOCK: "owner", VENDOR: "pass-through"}}),
            f"systemctl stop --job-mode=ignore-requirements {VENDOR}",
        ),
    ],
    ids=["fabric", "persistenced"],
)
def test_the_activation_looks_for_jobs_again(live, state, step, spare_jobs):
    job = state.gpu_holders[-1]
    live.process(job.pid, f"0::/system.slice/{job.unit}", [job.name], job.name)
    live.link(f"/proc/{job.pid}/fd/3", "/dev/nvidia0")
    plans = {"persistenced": {"keep_stray": False}}
    activation = Rehearsal(live, changed(state, gpu_holders=()), spare_jobs=spare_jobs, plans=plans)
    activation.now(force_reload=False)
    assert (step in activation.done) is not spare_jobs
    assert ["python3" in each for each in activation.left_undone] == ([True] if spare_jobs else [])
    assert ("python3" in activation.reboot_obstacle()) is spare_jobs


def test_a_reboot_waits_for_the_containers_that_a_reload_waits_for():
    state = changed(HEALTHY, systemd={"reload_would_break": ("docker-0123456789ab.scope",)})
    assert reboot_obstacle(state) == ""
    assert "docker-0123456789ab.scope" in reboot_obstacle(changed(state, systemd={"reload_due": True}))
