"""The boot chain in an activation, and the roles that tags leave out of one."""

import pytest

from plugins.module_utils.base import layout
from plugins.module_utils.workflows.provision import activation
from plugins.module_utils.workflows.provision.activation import reboot_reasons
from plugins.module_utils.workflows.provision.apply import Rehearsal
from tests.unit.builders import HEALTHY, OWN_UNITS, STOCK, changed, daemons, lines, owner
from tests.unit.provision.test_spared_jobs import DOWN, MANAGER_UNIT

SETTINGS, MIG = "gpunode-settings.service", "gpunode-mig.service"
READY, TARGET = layout.READY_SERVICE, layout.READY_TARGET


def with_units(*units, active=(), jobs=()):
    systemd = {"own_units": (*OWN_UNITS, *units), "active": dict.fromkeys(active, "active"), "jobs": dict(jobs)}
    return changed(HEALTHY, systemd=systemd)


@pytest.mark.parametrize(
    ("active", "options", "expected"),
    [
        ((), {}, [SETTINGS, MIG, TARGET]),
        ((), {"configure_follows": True}, [READY]),
        ((), {"left_out": ["nvidia_settings"]}, [MIG, TARGET]),
        ((), {"left_out": ["nvidia_mig"]}, [READY, SETTINGS]),
        ((MIG,), {"left_out": ["nvidia_mig"]}, [SETTINGS, TARGET]),
        ((), {"left_out": ["nvidia_mps"]}, [SETTINGS, MIG, TARGET]),
        ((), {"left_out": ["gpunode_boot"]}, [SETTINGS, MIG]),
        ((), {"left_out": ["gpunode_boot"], "configure_follows": True}, []),
    ],
)
def test_what_is_started_of_the_chain(active, options, expected):
    steps = activation.start_chain(with_units(SETTINGS, MIG, active=active), **options)
    assert [step.unit for step in steps] == expected


def test_a_chain_that_a_boot_is_running_may_finish():
    state = with_units(MIG, active=[READY], jobs={MIG: "running"})
    (step,) = activation.start_chain(state, configure_follows=True)
    assert MIG in step.units


@pytest.fixture
def activated(live):
    def steps(state, left_out):
        run = Rehearsal(live, state, left_out=left_out)
        run.now(force_reload=False)
        return run.done

    return steps


@pytest.mark.parametrize(
    ("role", "state", "step"),
    [
        (
            "nvidia_persistenced",
            changed(with_units(), persistenced=daemons(owner(STOCK, role="owner"))),
            f"systemctl start {STOCK}",
        ),
        ("nvidia_fabric", DOWN, f"systemctl start {MANAGER_UNIT}"),
        ("nvidia_modules", changed(HEALTHY, peermem={"wanted": True, "rdma": True}), "modprobe nvidia-peermem"),
        (
            "gpunode_boot",
            changed(HEALTHY, systemd={"metrics_file": "/a.prom"}),
            "systemctl start gpunode-metrics.timer",
        ),
        ("gpunode_boot", with_units(active=[layout.METRICS_TIMER]), "systemctl stop gpunode-metrics.timer"),
        ("nvidia_settings", with_units(active=[SETTINGS]), f"systemctl stop {SETTINGS}"),
        ("nvidia_mig", with_units(MIG), f"systemctl start {TARGET}"),
    ],
)
def test_a_role_that_is_left_out_takes_no_step(activated, role, state, step):
    assert step in activated(state, ["nvidia_dcgm"])
    assert step not in activated(state, [role])


def test_the_shared_steps_are_always_taken(activated):
    state = changed(with_units(), systemd={"reload_due": True})
    done = activated(state, ["nvidia_driver", "nvidia_modules", "nvidia_persistenced", "gpunode_boot"])
    assert done == [*lines(activation.reload_systemd(state, False)), f"systemctl start {layout.DEVICES_SERVICE}"]


@pytest.mark.parametrize(
    ("role", "changes"),
    [
        ("nvidia_driver", {"driver": {"loaded_version": "535.1"}}),
        ("nvidia_modules", {"pending": {"module_options": True}}),
        ("nvidia_mig", {"pending": {"mig_mode": True}, "smi": {"gpus": ()}}),
    ],
)
def test_no_reboot_is_due_for_a_role_that_is_left_out(role, changes):
    state = changed(HEALTHY, **changes)
    assert len(reboot_reasons(state, ["nvidia_dcgm"])) == 1
    assert reboot_reasons(state, [role]) == []
