"""Engines that work are not failed for what cannot be known of them."""

import pytest

from plugins.module_utils.base.host import NOT_RUN, Result
from plugins.module_utils.concerns.toolkit.engines import docker as docker_plan
from plugins.module_utils.workflows.doctor.probe import full_probe
from tests.unit.plantings import answer
from tests.unit.toolkit.files import CRI_3, MAIN, RUNTIME
from tests.unit.toolkit.machines import finding, install, probed, told
from tests.unit.toolkit.test_containerd import TABLE
from tests.unit.toolkit.test_cri_faults import GENERATED, SOUND, V2, engine_down, entry, rancher
from tests.unit.toolkit.test_docker_faults import ADD, FILE, OURS, OVERRIDE, docker


@pytest.mark.parametrize("version", ["", "30.0.0"])
@pytest.mark.parametrize("setting", [{"fips": True}, {"new-opts": {"mode": "on"}}])
def test_a_key_that_a_newer_docker_may_have_is_no_failure(image, version, setting):
    docker(image, {**OURS, **setting}, version=version)
    assert finding(image, "docker").status == "warn"


@pytest.mark.parametrize("setting", [{"default_runtime": "nvidia"}, {"nvidia": {"path": RUNTIME}}])
def test_a_key_that_no_docker_has_fails_one_of_unknown_version(image, setting):
    docker(image, {**OURS, **setting}, version="")
    assert finding(image, "docker").status == "fail"


# Amazon Linux's docker.service writes this file in ExecStartPre=, from the scripts in /etc/docker-runtimes.d.
RUNTIMES_ENV = "/run/docker/runtimes.env"


@pytest.mark.parametrize("machine", ["image", "live"])
def test_a_default_runtime_may_come_from_a_file_that_the_unit_writes_as_it_starts(request, machine):
    host = request.getfixturevalue(machine)
    docker(host, {}, "--default-runtime nvidia $DOCKER_ADD_RUNTIMES", "25.0.8")
    host.put(OVERRIDE, f"{host.read(OVERRIDE)}EnvironmentFile=-{RUNTIMES_ENV}\n")
    assert finding(host, "docker").status != "fail"
    host.put(RUNTIMES_ENV, 'DOCKER_ADD_RUNTIMES=""\n')
    assert "fail Docker cannot start" in told(finding(host, "docker"))


def test_a_docker_that_has_failed_over_a_runtime_named_twice_is_quoted(node):
    docker(node, OURS, f"-H fd:// {ADD}", "")
    answer("systemctl list-units", "docker.service loaded failed failed\n")(node)
    answer("InvocationID -- docker", "ActiveState=failed\n")(node)
    # moby 18.06.3, cmd/dockerd/daemon.go and daemon/config/config.go
    said = (
        f"unable to configure the Docker daemon with file {FILE}: the following directives are specified both as a "
        "flag and in the configuration file: runtimes: (from flag: [nvidia], from file: map[nvidia:map[]])"
    )
    answer("journalctl --boot --unit=docker", f"{said}\n")(node)
    assert engine_down(node).status == "fail" and "specified both as a flag" in told(engine_down(node))
    assert FILE in told(finding(node, "docker")) and OVERRIDE in told(finding(node, "docker"))


@pytest.mark.parametrize("result", [Result(NOT_RUN, timed_out=True), Result(NOT_RUN), Result(-9)], ids=str)
def test_a_containerd_that_gave_no_answer_is_not_called_broken(live, result):
    docker(live, OURS)
    install(live, "containerd", "1.7.24")
    live.put(MAIN, 'disabled_plugins = ["cri"]\n')
    live.answer("config dump", result)
    assert finding(live, "containerd").status == "skip"
    docker_plan.require_sound_containerd(full_probe.read_state(live))


@pytest.mark.parametrize(
    ("options", "text"), [("--config /run/made/config.toml", SOUND), ("", 'imports = ["/run/made.toml"]\n' + SOUND)]
)
def test_a_file_under_run_is_not_missed_in_an_image(image, options, text):
    install(image, "containerd", "2.1.9", options)
    image.put(MAIN, text)
    assert finding(image, "containerd").status == "skip"


# k3s's base template spells the table `runtimes."nvidia"`, which containerd 1.x takes for another header.
RESPELT = f"{TABLE}.containerd.runtimes.nvidia.options]\nSystemdCgroup = true\n"


@pytest.mark.parametrize(
    ("version", "status"),
    [("", "pass"), ("1.31.5", "pass"), ("1.32.1", "pass"), ("1.31.6", "fail"), ("1.32.2", "fail")],
)
def test_a_table_in_another_spelling_stops_only_a_k3s_with_containerd_2(live, version, status):
    rancher(live, "k3s", RESPELT)
    if version:
        live.answer("k3s --version", f"k3s version v{version}+k3s1")
    assert finding(live, "k3s").status == status


def test_an_old_k3s_in_an_image_has_its_plugin_of_version_1(image):
    old = entry("runc", table="[plugins.cri") + entry('"nvidia"', RUNTIME, table="[plugins.cri")
    folder = rancher(image, "k3s", "", "")
    image.put(f"{folder}/config.toml.tmpl", old)
    image.put(f"{folder}/config.toml", old)
    assert finding(image, "k3s").status == "pass"


def test_a_k3s_with_containerd_23_takes_a_drop_in_of_version_2(live):
    base = 'version = 3\nimports = ["config-v3.toml.d/*.toml"]\n' + entry("runc", table=f'[plugins."{CRI_3}"')
    folder = rancher(live, "k3s", "", "")
    live.answer("k3s --version", "k3s version v1.36.2+k3s1")
    live.put(f"{folder}/config-v3.toml.tmpl", '{{ template "base" . }}\n')
    live.put(f"{folder}/config.toml", base)
    live.put(f"{folder}/config-v3.toml.d/a.toml", GENERATED)
    assert probed(live, "k3s").faults == ()


def test_debians_package_named_docker_is_not_the_engine(image):
    # It is a system tray, and what `apt install docker` brings.
    image.put("/var/lib/dpkg/status", "Package: docker\nStatus: install ok installed\nVersion: 1.5-2\n\n")
    docker(image, {**OURS, "log-format": "json"})
    assert finding(image, "docker").status == "pass"


# The plugin settings of awslabs/amazon-eks-ami's nodeadm, which lists no runc.
@pytest.mark.parametrize(
    ("version", "start", "table"),
    [("1.7.27", V2, TABLE), ("2.1.5", V2, TABLE), ("2.1.5", "version = 3\n", f"[plugins.'{CRI_3}'")],
)
def test_a_containerd_whose_only_runtime_is_nvidia_passes(image, version, start, table):
    install(image, "containerd", version)
    image.put(
        MAIN, f'{start}{table}.containerd]\ndefault_runtime_name = "nvidia"\n{entry("nvidia", RUNTIME, table=table)}'
    )
    assert finding(image, "containerd").status == "pass"
