"""Docker, CRI-O, k3s and RKE2, and when any engine is restarted."""

import json

import pytest

from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.base.text import is_before
from plugins.module_utils.concerns.toolkit.catalog import ENGINE_RECORD
from plugins.module_utils.concerns.toolkit.engines import change
from plugins.module_utils.concerns.toolkit.engines.request import EngineOptions, Request
from plugins.module_utils.concerns.toolkit.state import Docker
from tests.unit.toolkit.files import RUNTIME, configured, engine, planned, toml

DAEMON_JSON = "/etc/docker/daemon.json"
DOCKER, CRIO = engine("docker", "26.1.5"), engine("crio", "1.33.0")
PACKAGED, OURS = "/etc/crio/crio.conf.d/10-crio.conf", "/etc/crio/crio.conf.d/99-nvidia.toml"
CRUN = """[crio.runtime]
default_runtime = "crun"
[crio.runtime.runtimes.crun]
runtime_path = "/usr/libexec/crio/crun"
monitor_path = "/usr/libexec/crio/conmon"
"""


@pytest.mark.parametrize(
    ("version", "features", "flags", "expected"),
    [
        ("24.0.7", {}, False, None),
        ("25.0.0", {"buildkit": True}, False, True),
        ("", {}, False, True),
        ("26.1.5", {"cdi": False}, False, False),
        ("27.5.1", {}, True, None),
        ("28.3.0", {}, False, None),
    ],
)
def test_dockers_cdi_switch_is_added_beside_the_other_features(version, features, flags, expected):
    files = {DAEMON_JSON: json.dumps({"features": features})}
    after = configured(engine("docker", version), files, cdi=True, docker=Docker(flag_features=flags))
    found = json.loads(after[DAEMON_JSON])["features"]
    assert found.get("cdi") is expected and features.items() <= found.items()


def test_settings_are_merged_and_absent_undoes_them_unless_they_were_changed_since():
    before = {"default-runtime": "kata", "log-opts": {"a": "1"}, "mtu": 1400}
    more = {"log-opts": {"b": "2"}, "mtu": 9000, "debug": True}
    after = configured(DOCKER, {DAEMON_JSON: json.dumps(before)}, settings=more, default_runtime=True)
    assert json.loads(after[DAEMON_JSON])["log-opts"] == {"a": "1", "b": "2"}
    after[DAEMON_JSON] = after[DAEMON_JSON].replace("9000", "1500")
    assert json.loads(configured(DOCKER, after, present=False)[DAEMON_JSON]) == {**before, "mtu": 1500}


def test_absent_needs_no_record_and_a_damaged_one_is_named():
    files = {DAEMON_JSON: '{"default-runtime": "nvidia", "runtimes": {"nvidia": {}}, "debug": true}'}
    assert json.loads(configured(DOCKER, files, present=False)[DAEMON_JSON]) == {"debug": True}
    with pytest.raises(NodeError, match=r"docker\.json is damaged"):
        planned(DOCKER, {**files, ENGINE_RECORD.format(name="docker"): "[]"})
    with pytest.raises(NodeError, match="command line"):
        planned(DOCKER, files, present=False, docker=Docker(flag_runtimes=("nvidia",)))


def test_crio_gets_a_drop_in_that_keeps_conmons_path():
    after = configured(CRIO, {PACKAGED: CRUN}, default_runtime=True)
    entry = {"runtime_path": RUNTIME, "runtime_type": "oci", "monitor_path": "/usr/libexec/crio/conmon"}
    assert toml(after[OURS]) == {"crio": {"runtime": {"default_runtime": "nvidia", "runtimes": {"nvidia": entry}}}}
    assert after[PACKAGED] == CRUN
    assert configured(CRIO, after, present=False) == {PACKAGED: CRUN}


def test_a_later_drop_in_of_crios_has_the_last_word_so_the_default_goes_there():
    late = "/etc/crio/crio.conf.d/zz.conf"
    assert configured(CRIO, {late: CRUN}, default_runtime=True)[late] == CRUN.replace('"crun"', '"nvidia"')


@pytest.mark.parametrize("name", ["k3s", "rke2"])
def test_rancher_gets_only_a_drop_in_for_the_default(name):
    assert planned(engine(name), {}).files == {}
    ((path, data),) = planned(engine(name), {}, default_runtime=True).files.items()
    assert path.startswith(f"/etc/rancher/{name}/config.yaml.d/") and data.endswith(b"\ndefault-runtime: nvidia\n")
    assert planned(engine(name), {path: data}, default_runtime=True).files == {}
    assert planned(engine(name), {path: data}, present=False).files == {path: None}


@pytest.mark.parametrize("name", ["docker", "podman", "k3s", "rke2"])
def test_only_containerd_and_crio_need_the_toml_library(name):
    files = change.plan(Request(engine(name), EngineOptions(), lambda _: {}), pytest.fail).files
    assert list(files) == ([DAEMON_JSON] if name == "docker" else [])


@pytest.mark.parametrize(("name", "options"), [("k3s", {}), ("containerd", {"default_runtime": True})])
def test_what_would_break_an_engine_needs_the_toolkit_first(name, options):
    change.require_harmless_without_toolkit(name, EngineOptions(present=False, **options))
    with pytest.raises(NodeError, match="not installed"):
        change.require_harmless_without_toolkit(name, EngineOptions(**options))


ANSWERS = Docker(answers=True, runtimes=("nvidia", "runc"), default_runtime="runc")


@pytest.mark.parametrize(
    ("found", "docker", "options", "behind"),
    [
        (DOCKER, ANSWERS, {}, False),
        (DOCKER, ANSWERS, {"default_runtime": True}, True),
        (DOCKER, ANSWERS, {"toolkit_changed": True}, True),
        (DOCKER, Docker(answers=True, runtimes=("runc",)), {}, True),
        (DOCKER, Docker(answers=True, runtimes=("runc",)), {"present": False}, False),
        (DOCKER, Docker(), {}, False),
        (CRIO, Docker(), {"toolkit_changed": True}, False),
        (engine("crio", restart_due=True), Docker(), {"present": False}, True),
        (engine("k3s", inspected=True), Docker(), {}, True),
        (engine("k3s", inspected=True, runtime_configured=True), Docker(), {}, False),
    ],
)
def test_whether_a_running_engine_is_behind(found, docker, options, behind):
    assert change.is_behind(Request(found, EngineOptions(**options), dict, docker=docker)) is behind


@pytest.mark.parametrize(("work", "allowed"), [([], ["always", "when_idle"]), (["a pull"], ["always"])])
def test_no_restart_under_containers_without_consent(work, allowed):
    policies = ("always", "when_idle", "never")
    assert [each for each in policies if change.may_restart(each, work)] == allowed


@pytest.mark.parametrize(
    ("version", "other", "before"),
    [
        ("1.7.9", "1.7.16", True),
        ("1.7", "1.7.0", False),
        ("2.1.9+ds1", "2.1", False),
        ("", "1", False),
        ("1", "0", False),
    ],
)
def test_versions_compare_by_number(version, other, before):
    assert is_before(version, other) is before


def test_a_change_that_was_recorded_and_never_made_is_recorded_once():
    found = engine("containerd", "1.7.27")
    whole = configured(found, {})
    assert configured(found, {path: text for path, text in whole.items() if "gpunode/engines" in path}) == whole
