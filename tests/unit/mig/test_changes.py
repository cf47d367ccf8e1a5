"""The action against the real nvidia-smi."""

import json

import pytest

from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.base.host import Result
from plugins.module_utils.concerns.mig.boot import restore
from plugins.module_utils.concerns.toolkit.catalog import MIG_MANAGER, SPEC
from plugins.module_utils.concerns.toolkit.cdi import apply as cdi
from plugins.module_utils.registry import probes
from plugins.module_utils.system.gpus.catalog.daemons import MPS_UNIT
from plugins.module_utils.system.stored_config.catalog import SETTINGS, config_path
from plugins.module_utils.workflows.provision.activation import reboot_reasons
from tests.unit.mig.machine import Machine

HALVES, SEVENTHS, OFF = {"devices": {"3g.20gb": 2}}, {"devices": {"1g.5gb": 7}}, {"enabled": False}
IN_HALVES = [("3g.20gb", 0, [3]), ("3g.20gb", 4, [3])]
DCGM = "nvidia-dcgm.service"


def refusal(node, *entries):
    """The message, which check mode gives too. Nothing may have changed."""
    messages = []
    for check in (True, False):
        with pytest.raises(NodeError) as refused:
            node.cut(*entries, check=check)
        assert node.changes() == []
        messages.append(str(refused.value))
    assert messages[0] == messages[1]
    return messages[0]


def test_h100_is_cut_without_a_reset_and_then_left_alone(h100):
    wanted = {"devices": {"3g.40gb": 1, "2g.20gb": 1, "1g.10gb": 1, "1g.10gb+me": 1}}
    predicted = h100.cut(wanted, check=True)
    assert h100.changes() == []
    done = h100.cut(wanted)
    assert (done.before, done.after) == (predicted.before, predicted.after)
    assert done.before[0] == "GPU 0 (0000:10:00.0): MIG off"
    both = ",".join(h100.addresses)
    assert h100.changes() == [f"nvidia-smi -i {both} -mig 1", f"nvidia-smi mig -i {both} -cgi 9:4,14:0,19:2,20:3 -C"]
    h100.job(0, 41)
    assert (h100.cut(wanted).done, h100.changes()) == ([], [])


def test_the_facts_have_each_device_with_capabilities_whose_nodes_are_there(a100):
    devices = (
        a100.cut({"gpus": [0], "devices": {"1c.3g.20gb": 1, "2c.3g.20gb": 1, "2g.10gb": 1}})
        .state.smi.gpus[0]
        .mig_devices
    )
    found = [(each.profile, each.gpu_instance, each.compute_instance) for each in devices]
    assert found == [("2c.3g.20gb", 1, 0), ("1c.3g.20gb", 1, 1), ("2g.10gb", 3, 0)]
    assert len({each.uuid for each in devices if each.uuid.startswith("MIG-")}) == 3
    # The first GPU has minor 1.
    assert (devices[1].gpu_instance_minor, devices[1].compute_instance_minor) == (147, 149)
    assert all(a100.exists(f"/dev/nvidia-caps/nvidia-cap{minor}") for minor in (147, 148, 149, 165, 166))
    assert a100.layouts()[1] is None


def test_a100_is_reset_with_its_daemons_out_of_the_way_and_gets_its_settings_back(a100):
    a100.active = {DCGM, MPS_UNIT, "nvidia-fabricmanager.service"}
    a100.holder(1, 7, "nv-hostengine", DCGM)
    a100.before_call = lambda line: line.endswith(f"requirements {DCGM}") and a100.remove_tree("/proc/7")
    a100.simulator.mark_loaded("nvidia_drm")
    a100.put(config_path("settings"), '{"schema": 1}')
    a100.cut({**HALVES, "gpus": [1]})
    gpu, stop = a100.addresses[1], "systemctl stop --job-mode=ignore-requirements"
    assert a100.changes() == [
        f"{stop} {DCGM}",
        f"{stop} {MPS_UNIT}",
        f"nvidia-smi -i {gpu} -mig 1",
        f"nvidia-smi -i {gpu} -pm 0",
        "rmmod nvidia_drm",
        f"nvidia-smi -i {gpu} -r",
        "modprobe nvidia-drm",
        f"nvidia-smi -i {gpu} -pm 1",
        f"nvidia-smi mig -i {gpu} -cgi 9:0,9:4 -C",
        "/usr/local/bin/gpunode boot settings",
        f"nvidia-smi -i {gpu} -pm 1",
        f"systemctl start --no-block {MPS_UNIT}",
        f"systemctl start --no-block {DCGM}",
    ]
    assert a100.layouts() == [None, IN_HALVES]


@pytest.mark.parametrize(
    ("devices", "reason"),
    [
        ({"1g.7gb": 1}, "it has no profile 1g.7gb, only 1g.5gb, 1g.5gb+me, 1g.10gb"),
        ({"1g.5gb+me": 2}, "at most 1 x 1g.5gb+me"),
        ({"3g.20gb": 2, "1g.5gb": 1}, "would overlap (3g.20gb takes 4 from 0/4; 1g.5gb takes 1 from 0/1/2/3/4/5/6)"),
    ],
)
@pytest.mark.parametrize("cut_before", [True, False])
def test_what_does_not_fit_the_last_gpu_changes_no_gpu(a100, devices, reason, cut_before):
    if cut_before:
        a100.cut({**HALVES, "gpus": [0]})
    message = refusal(a100, SEVENTHS, {"gpus": [1], "devices": devices})
    assert "does not fit GPU 1 (0000:2a:00.0), NVIDIA A100-SXM4-40GB" in message
    assert reason in message


def test_an_unknown_gpu_that_tells_its_profiles_only_in_mig_mode_is_asked_then_and_put_back(a100):
    for address in a100.addresses:
        a100.put(f"/sys/bus/pci/devices/{address}/device", "0x20f6\n")
    with pytest.raises(NodeError, match=r"no profile 1g\.7gb.* The old layout is back"):
        a100.cut({"devices": {"1g.7gb": 1}})
    assert a100.layouts() == [None, None]
    a100.cut(HALVES)
    assert a100.layouts() == [IN_HALVES] * 2


def test_busy_gpus_are_refused_with_their_users(a100):
    a100.cut({**HALVES, "gpus": [0]})
    a100.job(0, 41, unit="slurmstepd.scope")
    a100.holder(1, 42, "nvtop", "session-3.scope")
    a100.holder(1, 43, "nvidia-persiste", "nvidia-persistenced.service")
    assert refusal(a100, SEVENTHS).startswith(
        "GPU 0 (0000:10:00.0) is in use by python (process 41, slurmstepd.scope); "
        "GPU 1 (0000:2a:00.0) is in use by nvtop (process 42, session-3.scope). "
    )


def test_an_open_file_and_a_job_on_another_gpu_are_not_in_the_way_without_a_reset(h100):
    h100.holder(0, 42, "nvtop", "session-3.scope")
    h100.job(1, 41)
    h100.cut({"gpus": [0], "devices": {"7g.80gb": 1}})
    assert h100.layouts() == [[("7g.80gb", 0, [7])], None]


def test_mps_is_not_stopped_under_a_client_on_another_gpu(h100):
    h100.active = {MPS_UNIT}
    h100.job(1, 41, kind="M+C")
    assert "GPU 1 (0000:2a:00.0) is shared through MPS with python" in refusal(h100, {"gpus": [0], "devices": {}})


def test_a_gpu_that_leaves_mig_without_a_reset_gets_the_settings_that_mig_ruled_out(h100):
    h100.put(config_path("settings"), '{"schema": 1}')
    h100.cut({"devices": {"7g.80gb": 1}})
    assert not any("boot settings" in line for line in h100.changes())
    h100.cut(OFF)
    assert h100.changes()[-1] == "/usr/local/bin/gpunode boot settings"


def test_a_failure_brings_back_modes_places_and_parts_on_every_gpu(a100):
    a100.cut({"gpus": [0], "devices": {}})
    for line in ("-cgi 9:4", "-gi 1 -cci 1,0", "-cgi 19:2 -C", "-cgi 14:0"):
        assert a100.smi(f"mig -i 0 {line}").ok
    before, a100.active = a100.layouts(), {DCGM}
    a100.put("/run/lab/mig-fails", "15")
    with pytest.raises(NodeError, match=r"Insufficient Resources\. The old layout is back\.$"):
        a100.cut({"devices": {"4g.20gb": 1, "1g.10gb": 2}})
    assert (a100.layouts(), a100.active) == (before, {DCGM})


def test_a_job_that_starts_meanwhile_keeps_its_instance_and_the_others_come_back(a100):
    a100.cut(HALVES)
    a100.before_call = lambda line: line.endswith("-dci") and a100.job(1, 41, gpu_instance_id=2)
    with pytest.raises(NodeError, match=r"In use by another client\. The old layout is back"):
        a100.cut(SEVENTHS)
    assert a100.layouts() == [IN_HALVES] * 2


def test_a_success_that_is_only_reported_is_a_failure(h100):
    h100.answer("-cgi", "Successfully created")
    with pytest.raises(NodeError, match="reported success, but GPU 0"):
        h100.cut({"devices": {"7g.80gb": 1}})


@pytest.mark.parametrize("silently", [False, True])
def test_a_virtual_machine_needs_a_reboot_after_which_the_boot_step_finishes(a100, silently):
    a100.put("/var/lib/lab/no-reset")
    if silently:
        a100.answer(" -r", "All done.")
    assert ("had no effect" if silently else "Not Supported") in a100.cut(HALVES).reboot_reasons[0]
    assert "MIG mode" in reboot_reasons(probes.everything(a100))[0]
    assert a100.cut(HALVES).after[0].endswith("MIG off (on after a reset)")
    a100.put(config_path("mig"), json.dumps({"schema": 1, "layout": [HALVES]}))
    with pytest.raises(NodeError, match="A reboot is due"):
        restore(a100)
    a100.reboot()
    assert restore(a100) == 0
    assert a100.layouts() == [IN_HALVES] * 2


def test_a_pending_change_that_is_not_wanted_is_taken_back_and_destroys_nothing(a100):
    a100.put("/var/lib/lab/no-reset")
    a100.cut(HALVES)
    assert a100.cut(OFF).reboot_reasons == []
    assert a100.changes() == [f"nvidia-smi -i {','.join(a100.addresses)} -mig 0"]
    assert reboot_reasons(probes.everything(a100)) == []


def test_the_generations_keep_different_state_across_a_reboot(a100, h100):
    for node in (a100, h100):
        node.cut({"devices": {"2g.10gb" if node is a100 else "2g.20gb": 1}})
        node.reboot()
    assert (a100.layouts(), h100.layouts()) == ([[], []], [None, None])


def test_a_run_killed_at_any_command_is_repaired_by_the_next(tmp_path):
    class Killed(BaseException):
        pass

    def die(line):
        if len(node.changes()) > survived:
            raise Killed

    wanted = ({"gpus": [0], **OFF}, {"gpus": [1], "devices": {"1c.3g.20gb": 2, "4g.20gb": 1}})
    for survived in range(99):
        node = Machine(tmp_path / str(survived), "8xa100")
        node.cut({**HALVES, "gpus": [0]})
        node.active, node.before_call = {DCGM}, die
        try:
            node.cut(*wanted)
            break
        except Killed:
            node.before_call = bool
        node.cut(*wanted)
        assert (node.layouts(), node.active) == ([None, [("3g.20gb", 4, [1, 1]), ("4g.20gb", 0, [4])]], {DCGM})
        assert all(gpu.persistence for gpu in probes.everything(node).smi.gpus)
    assert 10 < survived < 98


def test_the_settings_that_a_reset_took_come_back_after_a_killed_run(a100):
    def die(line):
        if " -r" in " ".join(a100.changes()):
            raise KeyboardInterrupt

    a100.put(config_path(SETTINGS), '{"schema": 1}')
    a100.before_call = lambda line: line.endswith(" -r") or die(line)
    with pytest.raises(KeyboardInterrupt):
        a100.cut(HALVES)
    a100.before_call = bool
    a100.cut(HALVES)
    assert "/usr/local/bin/gpunode boot settings" in a100.changes()


def test_the_cdi_spec_follows_a_change_and_only_a_change(h100, monkeypatch):
    made = []
    monkeypatch.setattr(cdi, "obstacle", lambda state: "")
    monkeypatch.setattr(cdi, "generate", lambda host, state: made.append(h100.layouts()[0]) or ["write"])
    h100.put(SPEC, "kind: nvidia.com/gpu\n")
    for _ in range(2):
        h100.cut({"devices": {"7g.80gb": 1}})
    assert made == [[("7g.80gb", 0, [7])]]


def test_another_manager_is_not_fought(h100):
    h100.process(9, "0::/kubepods/pod", comm="nvidia-mig-mana")
    assert "the GPU Operator's nvidia-mig-manager" in refusal(h100, {"devices": {}})
    h100.remove_tree("/proc/9")
    h100.service(MIG_MANAGER, "ExecStart=/bin/bash /etc/nvidia-mig-manager/service.sh")
    assert "managed by nvidia-mig-manager.service" in refusal(h100, {"devices": {}})


def test_a_list_that_cannot_be_read_is_not_taken_for_an_empty_one(h100):
    h100.cut({"devices": {"7g.80gb": 1}})
    h100.answer("-lgi", Result(4, "Failed to display GPU instances: Insufficient Permissions"))
    assert "Insufficient Permissions" in refusal(h100, OFF)


def test_a_gpu_without_mig_is_passed_over_by_all_and_refused_by_name(tmp_path):
    t4 = Machine(tmp_path, "t4")
    assert (t4.cut(HALVES).after, t4.changes()) == ([], [])
    assert "(Tesla T4), which has no MIG" in refusal(t4, {**HALVES, "gpus": [1]})
    assert "has no GPU 2" in refusal(t4, {**HALVES, "gpus": [2]})
