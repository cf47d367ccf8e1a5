"""What earlier tools, old engines and a killed run leave behind."""

import json

import pytest

from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.base.host import Result
from plugins.module_utils.concerns.toolkit.engines import change
from plugins.module_utils.concerns.toolkit.engines.apply import Writer, cri_is_down
from plugins.module_utils.concerns.toolkit.engines.change import Job
from plugins.module_utils.concerns.toolkit.engines.request import EngineOptions, Request
from tests.unit.toolkit.files import MAIN, RUNTIME, configured, planned
from tests.unit.toolkit.machines import SHIM, install, probed, program
from tests.unit.toolkit.test_containerd import TABLE, V17, V21, runtimes
from tests.unit.toolkit.test_cri_faults import LISTING
from tests.unit.toolkit.test_on_node import RUNNING
from tests.unit.toolkit.test_other_engines import DAEMON_JSON, DOCKER, OURS

OPERATORS = "/usr/local/nvidia/toolkit/nvidia-container-runtime"
LEFT_BEHIND = {
    "docker": (DAEMON_JSON, json.dumps({"runtimes": {"nvidia": {"path": OPERATORS}}})),
    "containerd": (
        MAIN,
        f'version = 2\n{TABLE}.containerd.runtimes.kata.options]\nBinaryName = "/gone"\n'
        f'{TABLE}.containerd.runtimes.nvidia]\nruntime_path = "{SHIM}"\n\n'
        f'  {TABLE}.containerd.runtimes.nvidia.options]\n    BinaryName = "{OPERATORS}"\n',
    ),
    "crio": (OURS, f'[crio.runtime.runtimes.nvidia]\nruntime_type = "oci"\nruntime_path = "{OPERATORS}"\n'),
}


@pytest.mark.parametrize("name", LEFT_BEHIND)
@pytest.mark.parametrize(
    ("programs", "stays"), [([RUNTIME], False), ([RUNTIME, OPERATORS], True), ([], True)], ids=["gone", "there", "none"]
)
def test_a_runtime_whose_program_is_gone_gets_the_toolkits(live, name, programs, stays):
    path, text = LEFT_BEHIND[name]
    install(live, name, toolkit=False)
    program(live, "/usr/bin/conmon", "/usr/bin/crun", *programs)
    live.put(path, text)
    live.answer(" config", text)
    after = configured(probed(live, name), {path: text})[path]
    assert (OPERATORS in after, "nvidia-container-runtime" in after) == (stays, True)


def test_docker_is_told_where_a_toolkit_off_its_path_is():
    files = change.plan(
        Request(DOCKER, EngineOptions(default_runtime=True), lambda _: {}, OPERATORS), pytest.fail
    ).files
    assert json.loads(files[DAEMON_JSON])["runtimes"]["nvidia"]["path"] == OPERATORS


def test_a_default_among_dockers_settings_needs_the_toolkit_too():
    with pytest.raises(NodeError, match="no container could start"):
        change.require_harmless_without_toolkit("docker", EngineOptions(settings={"default-runtime": "nvidia"}))


@pytest.mark.parametrize("settings", [{"runtimes": None}, {"runtimes": "nvidia"}, {"features": ["cdi"]}])
def test_settings_that_would_wipe_dockers_runtimes_or_features_are_refused(settings):
    with pytest.raises(NodeError, match="must be a mapping"):
        planned(DOCKER, {DAEMON_JSON: '{"runtimes": {"kata": {}}}'}, settings=settings, cdi=True)


def test_a_key_that_yaml_read_as_a_number_is_text():
    files = configured(DOCKER, {}, settings={"log-opts": {1: "a", "b": "c"}})
    assert planned(DOCKER, files, settings={"log-opts": {1: "a", "b": "c"}}).files == {}


OBSOLETE = {
    "systemd_cgroup": f"{TABLE}]\nsystemd_cgroup = true\n",
    "default_runtime": f'{TABLE}.containerd.default_runtime]\nruntime_type = "io.containerd.runc.v2"\n'
    "options.SystemdCgroup = true\n",
}


@pytest.mark.parametrize("key", OBSOLETE)
def test_an_obsolete_key_gives_its_cgroup_driver_and_rules_out_another_default(key):
    files = {MAIN: f"version = 2\n{OBSOLETE[key]}"}
    assert runtimes(configured(V17, files)[MAIN])["nvidia"]["options"]["SystemdCgroup"] is True
    with pytest.raises(NodeError, match=f"obsolete {key}"):
        planned(V17, files, default_runtime=True)
    assert planned(V21, files, default_runtime=True).files


def test_runcs_program_is_not_copied_under_another_spelling():
    before = f'version = 2\n{TABLE}.containerd.runtimes.runc.options]\nbinaryName = "/usr/bin/runc"\n'
    assert runtimes(configured(V21, {MAIN: before})[MAIN])["nvidia"]["options"] == {"BinaryName": RUNTIME}


@pytest.mark.parametrize("table", ["[grpc]", "  [plugins.'io.containerd.server.v1.grpc']"])
def test_cri_is_asked_for_on_the_socket_that_serves_it(live, table):
    live.answer("config dump", f'[debug]\n  address = "/run/debug.sock"\n\n{table}\n  address = "/run/c.sock"\n')
    live.answer("--address /run/c.sock", LISTING % "invalid plugin config: `default_runtime_name` is empty")
    assert cri_is_down(live, V17)


class KilledError(Exception):
    pass


@pytest.fixture
def cut_short(live, monkeypatch):
    """Docker's file is replaced, and the run dies as it restarts Docker."""
    live.service("docker.service", "ExecStart=/usr/bin/dockerd")
    live.put(DAEMON_JSON, "{}")
    live.answer("systemctl show", RUNNING)
    run = live.run

    def dying(argv, *rest):
        if "restart" in argv:
            raise KilledError
        return run(argv, *rest)

    job = Job(change.Change({DAEMON_JSON: b'{"a": 1}'}), {}, restart="always")
    with monkeypatch.context() as patch, pytest.raises(KilledError):
        patch.setattr(live, "run", dying)
        Writer(live, probed(live, "docker"), job).apply()
    return live


def finish(host):
    found = probed(host, "docker")
    assert found.restart_cut_short
    return Writer(host, found, Job(change.Change(), {})).apply()


@pytest.mark.parametrize("status", ["failed", "activating"])
def test_the_next_run_takes_the_way_back_that_a_killed_one_could_not(cut_short, status):
    cut_short.answer("systemctl show", f"ActiveState={status}\n")
    cut_short.answer("systemctl restart", Result(1, err="Job failed."))
    with pytest.raises(NodeError, match="is as it was"):
        finish(cut_short)
    assert cut_short.read(DAEMON_JSON) == "{}" and not probed(cut_short, "docker").restart_cut_short


@pytest.mark.parametrize("status", ["active", "inactive"])
def test_an_engine_that_came_up_or_was_stopped_since_is_left_so(cut_short, status):
    cut_short.answer("systemctl show", f"ActiveState={status}\nInvocationID=2f\n")
    assert not finish(cut_short).restarted
    assert cut_short.read(DAEMON_JSON) == '{"a": 1}' and not probed(cut_short, "docker").restart_cut_short


def test_a_silent_systemd_does_not_end_the_restart(cut_short):
    found = probed(cut_short, "docker")
    cut_short.answer("systemctl show", Result(1, err="Failed to get properties: Connection timed out"))
    with pytest.raises(NodeError, match="timed out"):
        Writer(cut_short, found, Job(change.Change(), {})).apply()
    assert probed(cut_short, "docker").restart_cut_short


def test_a_restart_that_another_run_never_began_is_still_made(cut_short):
    cut_short.answer("systemctl show", "ActiveState=active\nInvocationID=1f\n")
    cut_short.answer("systemctl restart", "")
    job = Job(change.Change(), {}, behind=True, restart="always")
    assert Writer(cut_short, probed(cut_short, "docker"), job).apply().restarted
