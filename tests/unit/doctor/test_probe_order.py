"""The concerns' declarations give every field one probe, which runs after the fields that it reads."""

from dataclasses import fields, replace

from plugins.module_utils.base.unreadable import FAILED, AccessTracker, Unreadable
from plugins.module_utils.node_state import State
from plugins.module_utils.registry import probes
from plugins.module_utils.system.probe import Context

NAMES = [each.name for each in probes.probes(Context(None))]


def test_each_field_has_one_probe():
    assert sorted([*NAMES, "live", "gaps", "gpu_holders"]) == sorted(each.name for each in fields(State))


def test_no_probe_reads_a_field_before_it_is_filled(node):
    state, too_early = State(), {}
    for index, probe in enumerate(probes.probes(Context(node, cuda=False))):
        tracker = AccessTracker(state, [Unreadable(FAILED, name, (name,)) for name in NAMES[index:]])
        state = replace(state, **{probe.name: probe.read(tracker.state)})
        too_early.update({each.detail: probe.name for each in tracker.met()})
    assert too_early == {}


def test_nvidia_smi_runs_after_all_that_look_at_device_nodes():
    assert {"devices", "cdi", "mps"} <= set(NAMES[: NAMES.index("smi")])


def test_the_roles_do_not_pay_for_the_doctors_probes(node):
    state = probes.everything(node)
    assert (state.setup, state.health, state.next_boot, state.smi.status) == (None, None, None, "ok")
