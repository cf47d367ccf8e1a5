"""Hand-made CDI specs stay, and their device names keep resolving."""

import pytest

from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.base.host import Result
from plugins.module_utils.base.layout import CDI_SERVICE
from plugins.module_utils.base.unreadable import UNRECORDED, Unreadable
from plugins.module_utils.concerns.toolkit.catalog import SPEC
from plugins.module_utils.concerns.toolkit.cdi import apply as cdi
from plugins.module_utils.concerns.toolkit.cdi import plan, probe
from plugins.module_utils.concerns.toolkit.state import Cdi
from plugins.module_utils.workflows.doctor import diagnose
from tests.unit.builders import HEALTHY, changed

STORED, BESIDE = "/etc/cdi/site.yaml", "/var/run/cdi/site.yaml"
UUID = "GPU-1b8c2a54-7d0e-4c36-9a51-0f3e6d7c8b90"


def spec(*names, more=""):
    return "kind: nvidia.com/gpu\ndevices:\n" + "".join(f'  - name: "{each}"\n' for each in names) + more


def state_of(host):
    state = changed(HEALTHY, toolkit={"ctk": "/usr/bin/nvidia-ctk"})
    return changed(state, cdi=Cdi(probe.specs(host, state), managed=True))


def statuses(state, image=False):
    return {
        each.id: each.status for each in diagnose.diagnose(state, image) if each.id in ("cdi.spec", "cdi.static_spec")
    }


@pytest.fixture
def host(live, monkeypatch):
    def run(argv, *_):
        for output in (each.partition("=")[2] for each in argv if each.startswith("--output=")):
            live.put(output, spec("0", "all"))
        return Result(0)

    monkeypatch.setattr(live, "run", run)
    monkeypatch.setattr(cdi, "gather_facts", lambda *_: state_of(live))
    monkeypatch.setattr(cdi, "obstacle", lambda _: "")
    return live


@pytest.mark.parametrize(
    ("path", "text", "ours"),
    [
        (STORED, spec("training"), True),
        (STORED, spec("0", "all", "training"), True),
        (STORED, spec("0", "all", more="# with the RDMA nodes\n"), True),
        ("/etc/cdi/site.json", '{"kind":"nvidia.com/gpu","devices":[{"name":"all"},{"name":"gpu0"}]}', True),
        (BESIDE, spec("training"), True),
        (BESIDE, spec("all", "training"), False),
        (SPEC, spec("all", "training"), False),
    ],
)
def test_a_hand_made_spec_stays_and_ours_is_made_unless_it_would_cost_a_name(host, path, text, ours):
    if path == BESIDE:
        cdi.settle(host, "", image=False, check_mode=False)
    host.put(path, text)
    cdi.settle(host, "", image=False, check_mode=False)
    assert host.read(path) == text
    assert host.read(SPEC).startswith(probe.STAMP) is ours
    state = state_of(host)
    assert not plan.is_due(state) and not plan.rivals(state, image=False)
    assert set(statuses(state).values()) == {"pass"}


@pytest.mark.parametrize(("names", "stays"), [(("0", "1", "0:1", "all"), False), (("0", UUID, "all"), True)])
def test_a_generated_spec_goes_unless_it_has_a_kind_of_name_that_ours_lacks(host, names, stays):
    host.put(STORED, spec(*names))
    cdi.settle(host, "", image=False, check_mode=False)
    assert host.exists(STORED) is stays


def test_a_stale_hand_made_spec_warns_and_fails_no_run(host):
    host.put(STORED, spec("training", more="  - hostPath: /lib/libcuda.so.570\n"))
    cdi.settle(host, "", image=False, check_mode=False)
    assert statuses(state_of(host))["cdi.spec"] == "warn"


def test_a_hand_made_spec_does_not_hide_that_ours_is_missing(host):
    host.put(STORED, spec("training"))
    assert statuses(state_of(host))["cdi.spec"] == "fail"


def test_an_image_keeps_a_hand_made_spec_and_the_gate_names_it(host):
    host.put(STORED, spec("training"))
    assert cdi.settle(host, "", image=True, check_mode=False) == []
    assert statuses(state_of(host), image=True)["cdi.static_spec"] == "warn"


def test_a_first_check_names_the_spec_that_will_go(host, monkeypatch):
    host.put(STORED, spec("0", "all"))
    monkeypatch.setattr(cdi, "obstacle", lambda _: "nvidia-ctk is not installed.")
    assert cdi.settle(host, "", image=False, check_mode=True) == [f"write {SPEC}", f"retire {STORED}"]


def test_a_bundle_from_before_the_names_keeps_its_findings(host):
    host.put(STORED, spec("0", "all", more="  - hostPath: /gone\n"))
    gaps = tuple(
        Unreadable(UNRECORDED, "", (each,)) for each in ("cdi.specs.names", "cdi.specs.hand_made", "toolkit.left_alone")
    )
    assert statuses(changed(state_of(host), gaps=gaps)) == {"cdi.spec": "fail", "cdi.static_spec": "warn"}


@pytest.mark.parametrize(("unit", "made"), [("active", True), ("failed", True), ("inactive", False)])
def test_the_first_mig_instance_gets_a_spec_unless_the_boot_is_still_to_make_it(host, monkeypatch, unit, made):
    host.put(f"/etc/systemd/system/{CDI_SERVICE}")
    monkeypatch.setattr(cdi.systemd, "show", lambda *_: [{"Id": CDI_SERVICE, "ActiveState": unit}])
    cdi.follow_mig(host, "", changed=True)
    assert host.exists(SPEC) is made


def test_a_silent_systemd_is_not_taken_for_a_boot_that_will_make_the_spec(live):
    live.put(f"/etc/systemd/system/{CDI_SERVICE}")
    live.answer("systemctl show", Result(1, err="Failed to get properties: Connection timed out"))
    with pytest.raises(NodeError, match="timed out"):
        cdi.follow_mig(live, "", changed=True)


def test_a_toolkit_without_dev_root_is_named_as_too_old_for_a_driver_root():
    state = changed(HEALTHY, toolkit={"version": "1.14.6"}, driver={"root": "/r"})
    assert plan.arguments(state, {}, has_own_dev=True) == ["--format=yaml", "--driver-root=/r"]
    with pytest.raises(NodeError, match=r"needs container toolkit 1\.15 or later"):
        plan.arguments(state, {}, has_own_dev=False)
