import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.concerns.mps import config, plan
from plugins.module_utils.registry import probes
from plugins.module_utils.system.packages.state import Package
from tests.unit.builders import changed, gpu, rendered, settings
from tests.unit.mps.daemon import CONTROL, UNIT, UUIDS, variables

ALL_CUT = [{"gpus": ["all"], "devices": {}}]


def planned(machine, **given):
    return plan.plan(probes.everything(machine.host), variables(**given))


@pytest.mark.parametrize("typed", [50, 50.0, "50", "50%", " 50 %\r\n", "050.0"])
def test_percentages(typed):
    assert config.percentage("p", typed) == 50


@pytest.mark.parametrize("typed", ["10Gi", "10G", "10 GiB", "10gb", "10240M", "10240Mi", "10240 mib\r\n", "10.0Gi"])
def test_sizes(typed):
    assert config.memory("m", typed) == {"all": 10240}


@given(st.one_of(st.text(), st.from_regex(r"[0-9.]{0,12} ?[MGK%]?i?B?", fullmatch=True), st.floats(), st.integers()))
def test_any_value_gives_a_number_in_range_or_a_refusal(typed):
    for parse, fits in ((config.percentage, lambda p: 1 <= p <= 100), (config.memory, lambda m: all(m.values()))):
        try:
            assert fits(parse("name", typed))
        except NodeError as error:
            assert str(error).startswith("name is")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"active_thread_percentage": "150 %"}, "'150 %', but must be a percentage from 1 to 100"),
        ({"active_thread_percentage": 0.5}, "from 1 to 100"),
        ({"active_thread_percentage": True}, "from 1 to 100"),
        ({"pinned_memory_limit": "10 bananas"}, "'10 bananas', but must be a size"),
        ({"pinned_memory_limit": 10240}, "must be a size"),
        ({"pinned_memory_limit": "0G"}, "must be a size"),
        ({"pinned_memory_limit": "1G\nquit"}, "must be a size"),
        ({"pinned_memory_limit": "23Gi"}, "23552 MiB is above the 23028 MiB of GPU 0000:10:00.0"),
        ({"pinned_memory_limit": {"first": "1G"}}, "no way to choose a GPU"),
        ({"pinned_memory_limit": {7: "1G"}}, "no GPU 7"),
        ({"pinned_memory_limit": {0: "1G", "00": "2G"}}, "two different limits"),
        ({"pinned_memory_limit": {0: "1G", UUIDS[0]: "2G"}}, "different pinned-memory limits"),
        ({"pinned_memory_limit": {0: "1G"}, "gpus": [1]}, "MPS does not serve it"),
        ({"gpus": "H100"}, "no GPU to serve"),
        ({"mig_layout": ALL_CUT}, "no GPU to serve"),
        ({"mig_layout": ALL_CUT, "gpus": [1]}, "0000:11:00.0 .* is in MIG mode"),
        ({"settings_change": True, "settings_rules": [{"gpus": ["2"], "compute_mode": "prohibited"}]}, "prohibits"),
        ({"pipe_directory": "/tmp/"}, "a directory of MPS's own"),
        ({"pipe_directory": "/dev/shm"}, "a directory of MPS's own"),
        ({"pipe_directory": "/var/tmp/"}, "a directory of MPS's own"),
        ({"pipe_directory": "/run/a/../../etc"}, "a directory of MPS's own"),
        ({"pipe_directory": "/run/" + "x" * 80}, "80 characters"),
        ({"pipe_directory": "/run/%t *"}, "absolute path"),
        ({"enabled": "maybe"}, "not known"),
    ],
)
def test_refusals(machine, given, message):
    with pytest.raises(NodeError, match=message):
        planned(machine, **given)


def test_limits_are_refused_before_volta(machine):
    state = probes.everything(machine.host)
    old = changed(state, gpus=(changed(gpu("15f8"), address=state.gpus[0].address),))
    assert plan.plan(old, variables()).files
    with pytest.raises(NodeError, match="older than Volta"):
        plan.plan(old, variables(active_thread_percentage=50))


def test_a_gpu_that_this_run_takes_out_of_mig_mode_may_be_named(machine):
    machine.mig.add(UUIDS[1])
    assert planned(machine, gpus=[1], mig_layout=[{"gpus": ["1"], "enabled": False}]).config["gpus"] == ["1"]


def test_the_files_and_an_image_that_knows_no_gpu(machine):
    found = planned(machine, image=True, active_thread_percentage="50%", pinned_memory_limit={"H100": "60Gi", 9: "1G"})
    assert json.loads(found.files[0].content) == {
        "schema": 1,
        "gpus": ["all"],
        "active_thread_percentage": 50,
        "pinned_memory_mib": {"9": 1024, "H100": 61440},
        "pipe_directory": "/tmp/nvidia-mps",
    }
    texts = rendered(found.files)
    assert settings(texts["/etc/tmpfiles.d/gpunode-mps.conf"]) == ["x /tmp/nvidia-mps"]
    assert "ExecStopPost=/usr/local/bin/gpunode boot mps-restore" in settings(texts[f"/etc/systemd/system/{UNIT}"])
    assert not found.stop


def test_unasked_it_plans_nothing_also_where_it_runs(running):
    found = planned(running, enabled="auto", active_thread_percentage=10)
    assert (found.files, found.config, found.stop) == ((), {}, False)
    assert "no effect" in found.notes[0]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"mig_layout": ALL_CUT}, "no GPU to serve"),
        ({"settings_change": True, "settings_rules": [{"gpus": ["2"], "compute_mode": "prohibited"}]}, "prohibits"),
    ],
)
def test_an_earlier_runs_mps_still_counts_against_the_other_concerns(running, given, message):
    with pytest.raises(NodeError, match=message):
        planned(running, enabled="auto", **given)
    assert planned(running, enabled=False, **given).stop


def test_a_stopped_mps_is_not_brought_back_under_jobs_unasked(machine):
    machine.declare()
    machine.jobs.add(UUIDS[2])
    with pytest.raises(NodeError, match="Jobs run outside MPS"):
        planned(machine, enabled="auto")
    assert not planned(machine, enabled="auto", force=True).files


def test_a_directory_that_is_not_in_use_yet_is_looked_at_first(running):
    assert planned(running).new_directory == planned(running, image=True).new_directory == ""
    assert planned(running, pipe_directory="/run/mps").new_directory == "/run/mps"


def test_off_is_free_where_it_never_was_on(machine):
    found = planned(machine, enabled=False)
    assert (found.files, found.stop) == ((), False)


@pytest.mark.parametrize("change", [{"enabled": False}, {"gpus": [0]}, {"pipe_directory": "/run/mps"}])
def test_what_needs_a_stop_waits_for_the_clients_or_for_consent(running, change):
    assert planned(running, **change).stop
    running.client(4242)
    with pytest.raises(NodeError, match=r"cut off python \(process 4242, train.service\).*nvidia_mps_force"):
        planned(running, **change)
    assert planned(running, force=True, **change).stop
    assert not planned(running, active_thread_percentage=10).stop


def test_a_gpu_with_a_job_is_not_made_exclusive_unasked(machine):
    machine.jobs.add(UUIDS[2])
    with pytest.raises(NodeError, match=r"Jobs run outside MPS on GPU 0000:12:00\.0"):
        planned(machine)
    assert planned(machine, force=True).files
    with pytest.raises(NodeError, match="next processes would become its clients"):
        planned(machine, gpus=[0, 1])
    assert planned(machine, gpus=[0, 1], pipe_directory="/run/mps").files


def test_another_partys_daemon_is_refused_and_a_front_end_is_none(machine):
    machine.host.process(70, "0::/user.slice", (CONTROL,), "nvidia-cuda-mps")
    machine.host.service("ask-mps.service", f"ExecStart=/bin/sh -c 'echo ps | {CONTROL}'")
    assert planned(machine).files
    machine.daemon(71, "slurmd.service")
    machine.host.service("nvidia-mps.service", f"ExecStart={CONTROL} -f -M")
    with pytest.raises(NodeError, match=r"process 71 of slurmd\.service; nvidia-mps\.service, which starts at boot"):
        planned(machine, force=True)


def test_missing_programs_are_installed_on_debian_and_named_elsewhere(machine):
    machine.host.remove(CONTROL)
    state = probes.everything(machine.host)
    debian = changed(state, platform={"packages": {"libcuda1": Package("550.163.01-2", held=True)}})
    assert plan.plan(debian, variables()).package == {
        "name": "nvidia-cuda-mps",
        "version": "550.163.01-2",
        "held": True,
    }
    with pytest.raises(NodeError, match="under / has no nvidia-cuda-mps-control"):
        plan.plan(changed(state, platform={"packages": {}}), variables())


def test_the_run_says_who_becomes_a_client_unasked(machine):
    def notes(**given):
        state = changed(probes.everything(machine.host), engines=("docker",))
        return " ".join(plan.plan(state, variables(**given)).notes)

    assert "legacy hook" in notes() and "/nonexistent" not in notes()
    assert "legacy hook" not in notes(pipe_directory="/run/nvidia-mps")
    machine.mig.add(UUIDS[0])
    assert "/nonexistent" in notes()
