"""What the probes find of engines and specs, and how files are replaced. Programs get scripted answers here."""

import json

import pytest

from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.base.host import Result
from plugins.module_utils.concerns.toolkit.catalog import CONFIG, NO_ADDITIONAL_GIDS, SPEC
from plugins.module_utils.concerns.toolkit.cdi import plan as cdi_plan
from plugins.module_utils.concerns.toolkit.cdi import probe as cdi
from plugins.module_utils.concerns.toolkit.engines.apply import Writer
from plugins.module_utils.concerns.toolkit.engines.change import Change, Job, pack, unpack
from plugins.module_utils.concerns.toolkit.engines.probe import engines, reading
from plugins.module_utils.concerns.toolkit.probe import installed_toolkit
from plugins.module_utils.concerns.toolkit.state import CdiSpec, Docker
from plugins.module_utils.system.gpus.state import DeviceNode
from plugins.module_utils.system.systemd.probe.unit_files import Units
from tests.unit.builders import HEALTHY, changed
from tests.unit.toolkit.files import engine

RUNNING = "ActiveState=active\nInvocationID=1f\n"
CRIO_PRINTS = '# default_runtime = "crun"\n[crio.runtime.runtimes.nvidia]\n'
DROP_IN = "/etc/crio/crio.conf.d/99-nvidia.toml"


def probed(host, name):
    return engines.one(host, Units(host), name, Docker())


def test_containerd_is_asked_about_the_file_that_its_unit_names(live):
    live.put("/usr/bin/containerd")
    live.service("containerd.service", "ExecStart=/usr/bin/containerd -c /srv/c.toml")
    live.put("/srv/config.d/99-nvidia.toml", '[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.nvidia]\n')
    live.put("/srv/c.toml")
    live.process(7, "0::/", comm="containerd-shim")
    live.answer("--version", "containerd github.com/containerd/containerd/v2 v2.1.4 75cb2b7\n")
    live.answer("/srv/c.toml config dump", "disabled_plugins = ['io.containerd.grpc.v1.cri']\n")
    live.answer("systemctl show", RUNNING)
    found = probed(live, "containerd")
    assert (found.version, found.cri_disabled, found.busy, found.runtime_configured) == ("2.1.4", True, True, False)
    assert found.ignored_files == ("/srv/config.d/99-nvidia.toml",)


@pytest.mark.parametrize(("said", "error"), [("bad at row 3", "bad at row 3"), ("open: permission denied", "")])
def test_what_an_engine_rejects_is_a_fact_and_what_it_may_not_read_is_unknown(live, said, error):
    live.put("/usr/bin/crio")
    live.answer(" config", Result(1, err=said))
    assert (probed(live, "crio").config_error, probed(live, "crio").inspected) == (error, bool(error))


def test_rke2_is_checked_by_the_file_that_it_wrote_and_a_partial_template_is_named(image):
    image.service("rke2-server.service", "ExecStart=/opt/rke2/bin/rke2 server", enabled=False)
    image.service("rke2-agent.service", "ExecStart=/opt/rke2/bin/rke2 agent --default-runtime=crun")
    image.put("/etc/rancher/rke2/config.yaml", 'token: secret\r\ndata-dir: "/data"\r\n')
    folder = "/data/agent/etc/containerd"
    image.put(
        f"{folder}/config.toml", "  default_runtime_name = \"nvidia\"\n[plugins.'a'.containerd.runtimes.'nvidia']\n"
    )
    image.put(f"{folder}/config.toml.tmpl", '{{ template "base" . }}\n')
    found = probed(image, "rke2")
    assert (found.unit, found.flag_default_runtime) == ("rke2-agent.service", "crun")
    assert (found.runtime_configured, found.default_runtime, found.config_error) == (True, "nvidia", "")
    image.put(f"{folder}/config-v3.toml.tmpl", "version = 3\n")
    assert "config-v3.toml.tmpl" in probed(image, "rke2").config_error


@pytest.mark.parametrize(
    ("line", "found"), [('cuda-compat-mode = "disabled"', True), ('#cuda-compat-mode = "disabled"', False)]
)
def test_forward_compatibility_turned_off_is_seen(image, line, found):
    image.put(CONFIG, f"[nvidia-container-runtime.modes.legacy]\n{line}\n")
    assert bool(installed_toolkit(image).compat_disabled_by) is found


def test_specs_for_the_gpus_are_found_in_yaml_and_json(image):
    image.put("/lib/here.so")
    mounts = '[{"hostPath":"/lib/here.so"},{"hostPath":"/lib/gone.so"}]'
    image.put("/etc/cdi/a.json", f'{{"cdiVersion":"0.5.0","kind":"nvidia.com/gpu","mounts":{mounts}}}')
    image.put("/etc/cdi/b.yaml", "kind: k8s.device-plugin.nvidia.com/gpu\n")
    image.put("/etc/cdi/c.yaml.old", "kind: nvidia.com/gpu\n")
    image.put(SPEC, cdi.stamp(HEALTHY) + "cdiVersion: 0.7.0\nkind: nvidia.com/gpu\n- hostPath: /lib/here.so\n")
    assert cdi.specs(image, HEALTHY) == (
        CdiSpec("/etc/cdi/a.json", "0.5.0", ("/lib/gone.so",)),
        CdiSpec(SPEC, "0.7.0"),
    )
    mig = (*HEALTHY.devices, DeviceNode("/dev/nvidia-caps/nvidia-cap12", 242, 12))
    for change in ({"devices": mig}, {"driver": {"loaded_version": "595.1"}}, {"toolkit": {"version": "1.21.0"}}):
        assert cdi.specs(image, changed(HEALTHY, **change))[1].outdated


@pytest.mark.parametrize(
    ("found", "version", "flags"),
    [
        (engine("podman", "4.9.3"), "1.20.0", ["theirs", NO_ADDITIONAL_GIDS]),
        (engine("podman", "4.9.3"), "1.18.2", []),
        (engine("podman", "5.1.0"), "1.20.0", []),
        (engine("containerd", "1.6.20"), "1.20.0", []),
    ],
)
def test_the_spec_is_held_back_only_for_an_engine_that_would_drop_it(found, version, flags):
    state = changed(HEALTHY, engine_details={found.name: found}, toolkit={"version": version}, driver={"root": "/r"})
    words = cdi_plan.arguments(state, {cdi_plan.FLAGS_VARIABLE: "theirs"}, has_own_dev=False)
    assert words == ["--format=yaml", "--driver-root=/r", "--dev-root=/", *(f"--feature-flag={each}" for each in flags)]


@pytest.mark.parametrize("target", ["/etc", "/a.toml"], ids=["a directory", "a loop"])
def test_what_is_no_file_is_refused(image, target):
    image.put("/etc/x")
    image.link("/a.toml", target)
    with pytest.raises(NodeError, match="not a file"):
        reading.find(image, "/a.toml")


def apply(host, files, before, restart, found=None):
    job = Job(Change(files, [b"", *files.values()], "{}"), before, behind=True, restart=restart)
    crio = found or engine("crio", unit="crio.service", running=True)
    return Writer(host, crio, unpack(pack(job))).apply()


@pytest.fixture
def crio(live):
    live.put(DROP_IN, b"# Z\xc3\xbcrich\n")
    live.answer("systemctl show", RUNNING)
    live.answer("--config-dir", CRIO_PRINTS)
    return live


def test_a_restart_that_was_put_off_and_then_fails_brings_back_what_the_engine_last_ran_with(crio):
    first = crio.read_bytes(DROP_IN)
    outcome = apply(crio, {DROP_IN: b"second"}, {DROP_IN: first}, "never")
    assert outcome.restart_due and engines.restart_due(crio, "crio", "crio.service")
    assert crio.read_bytes(outcome.backup_file) == first and crio.paths("/etc/crio/crio.conf.d") == [DROP_IN]
    assert crio.stat(outcome.backup_file).st_mode & 0o777 == 0o600
    apply(crio, {DROP_IN: b"third"}, {DROP_IN: b"second"}, "never")
    with pytest.raises(NodeError, match="is as it was, and CRI-O does not start with that either"):
        apply(crio, {}, {}, "always")
    assert crio.read_bytes(DROP_IN) == first and not crio.names("/var/lib/gpunode/engines")


@pytest.mark.parametrize(
    ("answer", "seen", "cause"),
    [
        (Result(1, err="no such key"), True, "no such key"),
        ("", True, "not among"),
        (CRIO_PRINTS, False, "Something else"),
    ],
)
def test_nothing_is_written_that_the_engine_would_not_use_or_over_anothers_edit(crio, answer, seen, cause):
    first = crio.read_bytes(DROP_IN)
    crio.answer("--config-dir", answer)
    with pytest.raises(NodeError, match=cause):
        apply(crio, {DROP_IN: b"new"}, {DROP_IN: first if seen else b""}, "always")
    assert crio.read_bytes(DROP_IN) == first
    assert not [each for each in crio.calls if "restart" in each.line] and not crio.names("/run/gpunode/trial/d")


def test_the_copies_that_a_killed_check_left_go_since_they_may_hold_a_password(crio):
    crio.put("/run/gpunode/trial/0123abcd", "password")
    apply(crio, {DROP_IN: b"new"}, {}, "never")
    assert crio.names("/run/gpunode/trial") == ["d"]


def test_a_k3s_that_still_lacks_the_runtime_after_its_restart_fails_the_task(live):
    live.put("/var/lib/rancher/k3s/agent/etc/containerd/config.toml", "version = 3\n")
    live.answer("systemctl restart", "")
    with pytest.raises(NodeError, match="did not find nvidia-container-runtime"):
        apply(live, {}, {}, "always", engine("k3s", unit="k3s.service", running=True))


def test_a_dump_is_read_although_it_has_a_table_twice():
    runtimes = "[plugins.'io.containerd.cri.v1.runtime'.containerd.runtimes"
    found = engines.with_settings(
        engine("k3s"),
        f"[ttrpc]\naddress = '/run/other.sock'\n[plugins.'io.containerd.server.v1.grpc']\naddress = '/run/c.sock'\n"
        f"{runtimes}.runc.options]\nSystemdCgroup = true\n{runtimes}.nvidia]\n{runtimes}.nvidia]\n",
    )
    assert (found.runtime_configured, found.socket) == (True, "/run/c.sock")
    assert found.systemd_cgroup == {"runc": True, "nvidia": False}


def test_dockerds_options_are_read_from_its_unit(image):
    image.put("/etc/default/docker", 'OPTS="--config-file /srv/docker.json --add-runtime=kata=/usr/bin/kata"\n')
    image.service("docker.service", "EnvironmentFile=-/etc/default/docker\nExecStart=/usr/sbin/dockerd $OPTS")
    image.put("/srv/docker.json", '{"runtimes": {"nvidia": {}}}')
    found = engines.docker(image, Units(image))
    assert (found.config_file, found.flag_runtimes, found.runtime_configured) == ("/srv/docker.json", ("kata",), True)


def test_a_broken_daemon_json_is_a_fact_and_no_error(image):
    image.put("/etc/docker/daemon.json", "{")
    assert "/etc/docker/daemon.json" in engines.docker(image, Units(image)).config_error


@pytest.mark.parametrize(
    ("state", "expected"), [("active", (True, ("nvidia", "runc"), 3)), ("inactive", (False, (), 0))]
)
def test_only_a_running_docker_is_asked(live, state, expected):
    live.answer("systemctl show", f"Id=docker.service\nActiveState={state}\nInvocationID=1f\n")
    live.answer(
        " info ", json.dumps({"Runtimes": {"runc": {}, "nvidia": {}}, "ContainersRunning": 2, "ContainersPaused": 1})
    )
    found = engines.docker(live, Units(live))
    assert (found.answers, found.runtimes, found.running_containers) == expected
