"""What the role installs, configures and refuses."""

from dataclasses import replace

import pytest

from plugins.module_utils.base.changes import RemoveFile
from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.base.layout import OPERATOR_DIRECTORY
from plugins.module_utils.concerns.toolkit import packages, plan
from plugins.module_utils.concerns.toolkit.catalog import (
    CDI_DROP_IN,
    MIG_MANAGER,
    PODMAN_DROP_IN,
    REFRESH_PATH,
    REFRESH_SERVICE,
    SPEC,
    TOOLKIT_PACKAGES,
)
from plugins.module_utils.concerns.toolkit.config import PackageConfig
from plugins.module_utils.concerns.toolkit.state import Cdi, CdiSpec, Toolkit
from plugins.module_utils.system.packages.state import AptSource, DnfRepository, Package, Platform
from plugins.module_utils.system.packages.transactions import Offer, Outcome, Transaction
from tests.unit.builders import HEALTHY, changed, rendered, role_variables, settings
from tests.unit.toolkit.files import engine

URL = "https://mirror.example/toolkit"
FRESH = changed(HEALTHY, toolkit=Toolkit())
THEIRS = changed(HEALTHY, toolkit={"ctk": "/usr/bin/nvidia-ctk"})
ROCKY = changed(FRESH, platform=Platform("rocky", "9"))
ETC = "/etc/systemd/system"


def packaged(version, managed=False, **fields):
    found = {name: Package(f"{version}-1", **fields) for name in TOOLKIT_PACKAGES}
    return changed(THEIRS, platform={"packages": found}, toolkit={"version": version, "managed": managed})


def having(*found, state=THEIRS):
    return changed(
        state, engines=tuple(each.name for each in found), engine_details={each.name: each for each in found}
    )


def planned(state, legacy=None, **given):
    variables = role_variables("nvidia_container_toolkit_", **{"repository_url": f"{URL}/", **given})
    return plan.plan(state, {**variables, "legacy": legacy or {}})


def package_config(**given):
    return PackageConfig(**planned(FRESH, **given).install)


@pytest.mark.parametrize(
    ("state", "given", "installs"),
    [
        (FRESH, {}, True),
        (THEIRS, {}, False),
        (THEIRS, {"source": "existing"}, False),
        (THEIRS, {"source": "nvidia"}, True),
        (changed(FRESH, engines=("docker-snap",)), {}, False),
        (changed(FRESH, engines=()), {"source": "Distro"}, True),
        (changed(FRESH, docker={"config_error": "broken"}), {"engines": []}, False),
        (packaged("1.20.0"), {}, False),
        (packaged("1.20.0", complete=False), {}, True),
        (packaged("1.20.0", managed=True), {}, True),
        (packaged("1.20.0", managed=True, held=True), {}, False),
        (packaged("1.20.0", managed=True, held=True), {"version": "v1.20.0-1"}, False),
        (packaged("1.20.0", managed=True, held=True), {"version": "1.19.1"}, True),
        (packaged("1.20.0", managed=True, held=True), {"version": "Latest"}, True),
        (packaged("1.19.0"), {}, True),
        (packaged("1.19.0", managed=True, held=True), {}, True),
        (packaged("1.17.8"), {"minimum_version": "1.17.8"}, False),
        (packaged("1.17.8"), {"minimum_version": 0, "source": "existing"}, False),
    ],
)
def test_when_the_packages_need_work(state, given, installs):
    assert bool(planned(state, **given).install) is installs


@pytest.mark.parametrize(
    ("state", "named", "chosen"),
    [
        (having(engine("docker"), engine("containerd", only_for_docker=True)), "auto", ["docker"]),
        (having(engine("docker"), engine("containerd")), "auto", ["docker", "containerd"]),
        (having(engine("containerd", cri_disabled=True), engine("podman", "3.4.4")), "auto", []),
        (having(engine("podman", "4.9.3")), "auto, CRI-O", ["podman", "crio"]),
        (having(), "Docker", ["docker"]),
        (having(engine("k3s"), state=changed(THEIRS, toolkit=Toolkit(f"{OPERATOR_DIRECTORY}/r"))), "auto", []),
        (
            changed(THEIRS, docker={"flag_runtimes": ("nvidia", "kata"), "flag_default_runtime": "a"}),
            "auto",
            ["docker"],
        ),
    ],
)
def test_which_engines_are_configured(state, named, chosen):
    assert planned(state, engines=named).engines == chosen


def test_files_that_only_the_controller_can_read_are_tried_first_and_only_once():
    state = having(engine("docker"), engine("containerd", runtime_configured=True), engine("crio"))
    assert planned(state).untried_engines == ["containerd", "crio"]
    assert planned(changed(state, cdi={"managed": True})).untried_engines == ["crio"]


@pytest.mark.parametrize(
    ("state", "given", "message"),
    [
        (FRESH, {"source": "github"}, "toolkit_source"),
        (FRESH, {"restart": False}, "when_idle, always, never"),
        (FRESH, {"engines": ["dokcer"]}, "toolkit_engines.*dokcer"),
        (FRESH, {"repository_url": "mirror.example"}, "repository_url"),
        (FRESH, {"repository_url": f"{URL}\nTrusted: yes"}, "repository_url"),
        (FRESH, {"repository_url": "https://me:swordfish@mirror.example"}, "^(?!.*swordfish).*repository_url"),
        (FRESH, {"key_fingerprint": "F796ECB0"}, "40 hex digits"),
        (FRESH, {"source": "existing"}, "not installed"),
        (FRESH, {"version": 1.2}, "as in 1.20.0"),
        (FRESH, {"version": "1.19.0"}, "below the security floor of 1.19.1"),
        (FRESH, {"minimum_version": ""}, "minimum_version"),
        (THEIRS, {"source": "existing", "version": "1.20.0"}, "contradicts"),
        (packaged("1.17.8"), {"source": "existing"}, "minimum_version: '1.17.8'"),
        (packaged("1.17.8", held=True), {}, "before 1.19.1"),
        (changed(THEIRS, toolkit={"version": "1.18.2"}), {}, "before 1.19.1"),
        (FRESH, {"config": {"a b": 1}}, "name of an option"),
        (FRESH, {"config": {"a": "x,y"}}, "without commas"),
        (FRESH, {"config": {"a": ["x:y"]}}, "colons"),
        (FRESH, {"config": {"a": "swordfish,1"}}, "^(?!.*swordfish).*without commas"),
        (FRESH, {"docker_settings": {"dns": {"remove": "a"}}}, "dns must be a list"),
        (changed(FRESH, engines=("docker-snap",)), {"engines": ["docker"]}, "snap"),
        (changed(FRESH, docker={"config_error": "line 3 is broken"}), {}, "line 3 is broken"),
        (changed(FRESH, docker={"config_readable": False}), {}, "daemon.json"),
        (having(engine("docker", flag_default_runtime="kata")), {"default_runtime": True}, "--default-runtime kata"),
        (having(engine("k3s", config_error="config.toml.tmpl")), {}, "config.toml.tmpl"),
        (having(engine("podman", "3.4.4")), {"engines": "podman"}, "Podman 4.3"),
        (having(engine("podman", "4.2.1")), {"engines": "podman"}, "Podman 4.3"),
    ],
)
def test_refusals(state, given, message):
    with pytest.raises(NodeError, match=message):
        planned(state, **given)


def test_options_may_be_nested_or_dotted_and_crio_lends_its_own_runc():
    state = having(engine("crio"), state=changed(THEIRS, toolkit={"runtimes_off_path": ("/a/crun", "/a/runc")}))
    config = {
        "nvidia-container-cli": {"no-cgroups": True},
        "nvidia-container-runtime.modes.cdi.spec-dirs": ["/a", "/b"],
    }
    assert planned(state, config=config).options == [
        "nvidia-container-runtime.runtimes=/a/crun:/a/runc",
        "nvidia-container-cli.no-cgroups=true",
        "nvidia-container-runtime.modes.cdi.spec-dirs=/a:/b",
    ]


def test_a_plan_holds_no_secret_since_it_is_a_tasks_result():
    docker = {"log-opts": {"splunk-token": "swordfish"}}
    config = {"nvidia-container-cli.environment": ["LICENCE=swordfish"]}
    assert "swordfish" not in str(
        planned(THEIRS, {"docker_daemon_json": docker}, docker_settings=docker, config=config)
    )


def test_the_old_roles_variables_are_translated():
    old = {
        "docker_daemon_json": {"default-shm-size": "1G", "log-opts": {"a": "1"}},
        "nvidia_docker_add_repo": "no",
        "nvidia_docker_skip_docker_reload": True,
        "nvidia_docker_install_wrapper": False,
        "nvidia_docker_repo_base_url": "https://nvidia.github.io/nvidia-docker/",
    }
    found = planned(FRESH, old, docker_settings={"log-opts": {"b": "2"}})
    assert (found.restart, found.install["manage_repository"]) == ("never", False)
    assert planned(FRESH, {**old, "nvidia_docker_skip_docker_restart": False}).restart == "when_idle"


@pytest.mark.parametrize(
    ("old", "message"),
    [
        ({"nvidia_docker_repo_base_url": URL}, "repository_url"),
        ({"nvidia_docker_install_wrapper": "true"}, "--gpus"),
        ({"nvidia_docker_skip_docker_restart": True}, "contradicts"),
        ({"docker_daemon_json": "debug"}, "mapping"),
    ],
)
def test_or_refused_with_their_replacement(old, message):
    with pytest.raises(NodeError, match=message):
        planned(FRESH, old, restart="always")


@pytest.mark.parametrize(("state", "line"), [(FRESH, f"URIs: {URL}/stable/deb/$(ARCH)"), (ROCKY, "repo_gpgcheck=1")])
def test_the_repository_is_tied_to_a_pinned_key(state, line):
    found = packages.repositories(state, package_config(key_fingerprint="ab12 " * 10))
    (key,), (text,) = found.keys, found.files.values()
    assert (key.url, key.fingerprint) == (f"{URL}/gpgkey", "AB12" * 10)
    assert line in settings(text) and key.path in text


@pytest.mark.parametrize(
    ("state", "given", "enable"),
    [
        (changed(FRESH, apt_sources=(AptSource("/a.list", f"{URL}/stable/deb/amd64", "/"),)), {}, ()),
        (
            changed(ROCKY, platform={"dnf_repositories": (DnfRepository("/a", "t", f"{URL}/stable/rpm/x", False),)}),
            {},
            ("t",),
        ),
        (ROCKY, {"source": "distro"}, ()),
    ],
)
def test_a_repository_that_the_node_has_is_not_listed_again(state, given, enable):
    found = packages.repositories(state, package_config(**given))
    assert (found.keys, any(found.files.values()), found.enable) == ((), False, enable)


OFFERS = [
    *(
        Offer(name, each, "")
        for name in TOOLKIT_PACKAGES
        for each in ("1.9.0-1", "1.19.1-1", "1.20.0-1", "1.21.0~rc.1-1")
    ),
    Offer(TOOLKIT_PACKAGES[0], "1.20.1-1", ""),
]


@pytest.mark.parametrize(
    ("state", "given", "version", "moves"),
    [
        (FRESH, {}, "1.20.0-1", True),
        (FRESH, {"version": "1.9.0", "minimum_version": 0}, "1.9.0-1", True),
        (changed(FRESH, platform={"packages": {packages.BASE: Package("1.19.1-1")}}), {}, "1.19.1-1", True),
        (packaged("1.19.1"), {"version": "latest"}, "1.20.0-1", True),
        (packaged("1.20.2"), {"version": "latest"}, "1.20.2-1", False),
    ],
)
def test_all_four_get_one_released_version(state, given, version, moves):
    chosen = packages.choose(state, package_config(**given), OFFERS, URL)
    assert chosen == Transaction(version, tuple((name, version) for name in TOOLKIT_PACKAGES if moves))


def test_a_version_that_is_not_whole_is_refused_with_those_that_are():
    with pytest.raises(NodeError, match=r"no container toolkit 1\.20\.1 .*On offer: .*1\.20\.0-1, 1\.19\.1-1"):
        packages.choose(FRESH, package_config(version="1.20.1"), OFFERS, URL)


def test_only_what_the_toolkit_replaced_may_be_removed():
    with pytest.raises(NodeError, match=r"would remove enroot\."):
        packages.require_harmless(Transaction("1"), Outcome(removes=("nvidia-docker2", "enroot")))


@pytest.mark.parametrize(
    ("ordering", "follows"),
    [
        ({}, True),
        ({REFRESH_SERVICE: ("multi-user.target",)}, True),
        ({"basic.target": (REFRESH_SERVICE,)}, False),
    ],
)
def test_the_spec_is_made_before_the_engines_and_nvidias_unit_follows_unless_that_is_a_cycle(ordering, follows):
    units = rendered(planned(changed(THEIRS, systemd={"ordering": ordering})).files)
    assert "Before=gpunode-ready.target docker.service" in settings(units[f"{ETC}/gpunode-cdi.service"])
    theirs = settings(units[f"{ETC}/{REFRESH_SERVICE}.d/{CDI_DROP_IN}"])
    assert ("After=gpunode-cdi.service" in theirs) is follows
    assert theirs.index("ExecStart=") < theirs.index("ExecStart=/usr/local/bin/gpunode boot cdi")


def test_nvidias_triggers_are_hooked_up_and_cdi_false_takes_ours_away():
    state = changed(THEIRS, cdi=Cdi(managed=True, units={REFRESH_PATH: "/lib/p", MIG_MANAGER: "/lib/m"}))
    on, off = ({each.path: each for each in planned(state, cdi=cdi).files} for cdi in (True, False))
    assert on.pop(f"{ETC}/multi-user.target.wants/{REFRESH_PATH}").target == "/lib/p"
    assert "ExecStartPost=-/usr/local/bin/gpunode boot cdi" in "".join(rendered(on.values()).values())
    assert off == {path: RemoveFile(path) for path in (*on, PODMAN_DROP_IN)}


@pytest.mark.parametrize(
    ("specs", "image", "due"),
    [
        ((), False, True),
        ((), True, False),
        ((CdiSpec(SPEC),), False, False),
        ((CdiSpec(SPEC, outdated=True),), False, True),
        ((CdiSpec(SPEC, "0.7.0"),), False, True),
        ((CdiSpec(SPEC), CdiSpec("/etc/cdi/nvidia.yaml")), False, True),
        ((CdiSpec("/etc/cdi/nvidia.yaml"),), True, True),
    ],
)
def test_when_the_specs_need_work(specs, image, due):
    found = planned(changed(having(engine("podman", "4.9.3")), cdi=Cdi(specs)), image=image, restart="always")
    assert (found.cdi_due, found.restart) == (due, "never" if image else "always")


@pytest.mark.parametrize(("status", "due"), [("active", False), ("inactive", True)])
def test_a_watcher_that_a_killed_run_did_not_start_is_work_too(status, due):
    cdi = Cdi((CdiSpec(SPEC),), units={REFRESH_PATH: "/file"})
    state = changed(having(engine("podman", "4.9.3")), cdi=cdi)
    state = replace(state, systemd=replace(state.systemd, running=True, active={REFRESH_PATH: status}))
    assert planned(state).cdi_due is due
