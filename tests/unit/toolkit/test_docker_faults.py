"""Docker is sound when dockerd will start with its file and its options, and has what the runtime needs."""

import json
import os

import pytest

from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.base.host import Result
from plugins.module_utils.concerns.toolkit.catalog import CONFIG
from plugins.module_utils.concerns.toolkit.engines.apply import Writer
from plugins.module_utils.concerns.toolkit.engines.change import Job
from plugins.module_utils.concerns.toolkit.engines.probe import engines
from plugins.module_utils.system.systemd.probe.unit_files import Units
from tests.unit.builders import ETC
from tests.unit.toolkit.files import RUNTIME, configured, planned
from tests.unit.toolkit.machines import SHIM, finding, install, probed, program, told

FILE, OVERRIDE = "/etc/docker/daemon.json", f"{ETC}/docker.service.d/override.conf"
OURS = {"runtimes": {"nvidia": {"path": "nvidia-container-runtime"}}}
ADD = f"--add-runtime=nvidia={RUNTIME}"


def docker(host, config, options="", version="28.5.2"):
    install(host, "docker", version, "-H fd://")
    host.put(FILE, config if isinstance(config, str) else json.dumps(config))
    if options:
        host.put(OVERRIDE, f"[Service]\nExecStart=\nExecStart=/usr/bin/dockerd {options}\n")


def plan(host, **options):
    return planned(probed(host, "docker"), {FILE: host.read(FILE)}, engines.docker(host, Units(host)), **options)


@pytest.mark.parametrize(
    ("version", "status"), [("18.06.3", "fail"), ("", "warn"), ("18.09.0", "pass"), ("28.5.2", "pass")]
)
def test_a_runtime_in_the_file_and_on_the_command_line_stops_only_an_old_docker(image, version, status):
    docker(image, OURS, f"-H fd:// {ADD}", version)
    found = finding(image, "docker")
    assert found.status == status
    assert status == "pass" or (FILE in found.evidence[0] and OVERRIDE in found.evidence[0])


def test_the_runtime_is_added_beside_those_of_the_command_line(live):
    docker(live, {}, "--add-runtime kata=/usr/bin/kata-runtime")
    assert "nvidia" in json.loads(plan(live).files[FILE])["runtimes"]


# The settings beside the runtime, dockerd's options, its version, and what the finding names.
LASTING = [
    ({"hosts": ["tcp://127.0.0.1:2375"]}, "-H fd://", "28.5.2", f"{OVERRIDE} starts dockerd with -H"),
    ({"default-runtime": "nvidia"}, "--default-runtime nvidia", "28.5.2", "--default-runtime"),
    ({"default-ulimits": {}}, "--default-ulimit nofile=1:2", "25.0.8", '"default-ulimits"'),
    ({"proxies": {"http-proxy": "http://p"}}, "--http-proxy=http://p", "28.5.2", '"http-proxy"'),
    ({"default_runtime": "nvidia"}, "", "28.5.2", '"default_runtime"'),
    ({"nvidia": {"path": RUNTIME}}, "", "28.5.2", '"path" under "nvidia"'),
    ({"graph": "/data"}, "", "23.0.1", "data-root"),
    ({"log-format": "json"}, "", "24.0.9", '"log-format"'),
    ({"log-opts": {"max-file": 3}}, "", "28.5.2", "log-opts.max-file is not a string"),
    ({"registry-mirrors": "https://m.example"}, "", "28.5.2", "not a list"),
    ({"live-restore": "true"}, "", "28.5.2", "true or false"),
    ({"exec-opts": ["native.cgroupdriver=systemD"]}, "", "28.5.2", "cgroup driver"),
    ({"default-runtime": "nvidia-container-runtime"}, "", "28.5.2", "none has that name"),
    ({"runtimes": {"runc": {"path": RUNTIME}}}, "", "28.5.2", "reserved"),
    ({"runtimes": {"kata": {}}}, "", "24.0.9", "either a path or a runtimeType"),
    ({"runtimes": {}, "default-runtime": "nvidia"}, ADD, "20.10.24", "only in that file"),
    ({"runtimes": {}}, "--add-runtime nvidia=/opt/gone", "28.5.2", f"--add-runtime in {OVERRIDE} needs /opt/gone"),
    ({"runtimes": {"nvidia": {"runtimeType": "io.containerd.nvidia.v1"}}}, "", "28.5.2", "containerd-shim-nvidia-v1"),
]


@pytest.mark.parametrize("machine", ["image", "live"])
@pytest.mark.parametrize(("settings", "options", "version", "named"), LASTING, ids=[each[3] for each in LASTING])
def test_what_the_role_cannot_mend_fails_the_doctor_and_is_refused(request, machine, settings, options, version, named):
    host = request.getfixturevalue(machine)
    docker(host, {**OURS, **settings}, options, version)
    found = finding(host, "docker")
    assert found.status == "fail" and named in told(found)
    with pytest.raises(NodeError) as refusal:
        plan(host)
    assert named in str(refusal.value)


@pytest.mark.parametrize(
    "config",
    [
        {"default-runtime": "nvidia"},
        {"runtimes": {"nvidia": {}}},
        {"runtimes": {"nvidia": {"path": "nvidia-container-runtme"}}},
        {"runtimes": {"nvidia": {"path": "/opt/gone", "runtimeArgs": []}}},
    ],
)
def test_what_the_role_mends_fails_only_until_then(live, config):
    docker(live, config)
    assert finding(live, "docker").status == "fail"
    live.put(FILE, plan(live).files[FILE])
    assert finding(live, "docker").status == "pass"


def test_a_setting_that_the_run_takes_out_is_no_refusal(live):
    docker(live, {**OURS, "hosts": ["fd://"]})
    assert json.loads(plan(live, settings={"hosts": None}).files[FILE]) == OURS
    with pytest.raises(NodeError, match="hosts"):
        plan(live, settings={"hosts": ["fd://"]})


@pytest.mark.parametrize(
    ("spoil", "named"),
    [
        (lambda host: host.chmod(RUNTIME, 0o644), "nvidia-container-runtime, which is not executable"),
        (lambda host: host.remove(SHIM), "containerd-shim-runc-v2"),
        (lambda host: host.remove("/usr/bin/runc"), "runtime, runc, needs runc"),
        (lambda host: host.put(CONFIG, '[nvidia-container-runtime]\nruntimes = ["crun"]'), CONFIG),
        (lambda host: host.put(OVERRIDE, "[Service]\nExecStart=/usr/bin/dockerd"), "a second ExecStart="),
        (lambda host: host.put(OVERRIDE, "[Service]\nExecStart=\nExecStart=/opt/dockerd"), "needs /opt/dockerd"),
    ],
)
def test_a_program_that_is_needed_and_cannot_run_is_named(live, spoil, named):
    docker(live, OURS)
    spoil(live)
    assert named in told(finding(live, "docker")) and finding(live, "docker").status == "fail"
    with pytest.raises(NodeError, match=named):
        plan(live)


def test_nvidia_is_not_made_the_default_when_no_container_could_then_start(live):
    docker(live, {})
    live.put(CONFIG, '[nvidia-container-runtime]\nruntimes = ["/opt/gone/runc"]')
    live.answer("--validate", "")
    with pytest.raises(NodeError, match=r"left as it is.*/opt/gone/runc"):
        Writer(live, probed(live, "docker"), Job(plan(live, default_runtime=True), {})).apply()
    assert live.read(FILE) == "{}"


ORDINARY = {
    "data-root": "/data",
    "default-runtime": "nvidia",
    "default-shm-size": "1G",
    "default-ulimits": {"memlock": {"name": "memlock", "hard": -1, "soft": -1}},
    "default-address-pools": [{"base": "10.9.0.0/16", "size": 24}],
    "exec-opts": ["native.cgroupdriver=systemd"],
    "features": {"cdi": True},
    "builder": {"gc": {"enabled": True}},
    "log-opts": {"max-file": "3"},
    "proxies": {"no-proxy": "localhost"},
    "mtu": 1450,
    "dns": None,
}


@pytest.mark.parametrize("version", ["", "23.0.6", "29.7.2", "30.0.0"])
def test_an_ordinary_docker_passes(image, version):
    docker(image, {**OURS, **ORDINARY}, "-H fd:// --containerd=/run/containerd/containerd.sock", version)
    assert finding(image, "docker").status == "pass"


def test_programs_are_found_on_the_units_own_path_and_in_a_copy_without_modes(image):
    docker(image, OURS)
    image.remove("/usr/bin/runc")
    program(image, "/srv/bin/runc")
    image.put(OVERRIDE, "[Service]\nEnvironment=PATH=/srv/bin:/usr/bin\n")
    for path in ("/usr/bin/dockerd", RUNTIME):
        image.chmod(path, 0o644)
    assert finding(image, "docker").status == "pass"


def test_a_key_that_stands_twice_is_no_failure_since_dockerd_takes_it(live):
    docker(live, '{"runtimes": {"nvidia": {"path": "nvidia-container-runtime"}}, "runtimes": {}}')
    assert told(finding(live, "docker")).startswith("warn") and "stands twice" in told(finding(live, "docker"))
    with pytest.raises(NodeError, match="stands twice"):
        plan(live)


def test_a_blank_file_stops_docker_20_and_the_role_fills_it(live):
    docker(live, "\n", version="20.10.24")
    assert "is blank" in told(finding(live, "docker"))
    assert "nvidia" in configured(probed(live, "docker"), {FILE: "\n"})[FILE]


def test_dockerd_has_the_last_word_where_it_can_be_asked(live):
    docker(live, {**OURS, "fips": True})
    live.answer("--validate", "")
    assert finding(live, "docker").status == "pass"
    live.put(FILE, json.dumps({**OURS, "log-level": "loud"}))
    # moby 29.7.2, daemon/config/config.go
    live.answer("--validate", Result(1, err="invalid logging level: loud"))
    assert "fail Docker cannot start" in told(finding(live, "docker")) and "loud" in told(finding(live, "docker"))


def test_a_docker_that_runs_with_its_file_is_asked_only_once_that_changes(live):
    docker(live, OURS)
    live.answer("systemctl show", "ActiveState=active\nInvocationID=1f\n")
    live.put("/run/docker.pid", "7")
    for age, asked in ((-60, False), (60, True)):
        os.utime(live.root + FILE, (0, live.mtime("/run/docker.pid") + age))
        probed(live, "docker")
        assert any("--validate" in each.line for each in live.calls) is asked
