"""What a node keeps of the toolkit's variables between runs."""

from dataclasses import replace

import pytest

from plugins.module_utils.base.redact import scrubbed
from plugins.module_utils.concerns.toolkit import packages
from plugins.module_utils.concerns.toolkit.catalog import APT_REPOSITORY, KINDS, TOOLKIT_PACKAGES
from plugins.module_utils.concerns.toolkit.checks import cdi as cdi_checks
from plugins.module_utils.concerns.toolkit.config import PackageConfig
from plugins.module_utils.concerns.toolkit.probe import installed_toolkit
from plugins.module_utils.concerns.toolkit.state import Engine
from plugins.module_utils.system.packages.state import AptSource, Package
from tests.unit.builders import HEALTHY, changed
from tests.unit.provision.nodes import BASE, Node, record_path


@pytest.fixture
def node(image):
    return Node(image)


def test_the_toolkit_keeps_its_limits_but_no_consent(node):
    def plan(**variables):
        named = {f"nvidia_container_toolkit_{name}": value for name, value in variables.items()}
        node.run(["toolkit"], **named)
        return node.plans(["toolkit"])["toolkit"]

    bare = plan(engines=[], cdi=False, default_runtime=True, restart="always", docker_settings={"password": "S3cret"})
    assert (bare["engines"], bare["cdi"], bare["default_runtime"]) == ([], False, True)
    saved = node.host.read(record_path("nvidia_container_toolkit"))
    assert "always" not in saved
    assert "S3cret" not in saved


def test_the_switches_of_nvidias_roles_are_kept_as_ours(node):
    def restart(**old):
        planned = node.plans(["toolkit"], gpunode_mode="live", **old)["toolkit"]
        for each in planned["files"]:
            node.host.put(each["path"], each["content"])
        return planned["restart"]

    assert restart(nvidia_docker_skip_docker_restart="yes") == restart() == "never"
    assert restart(nvidia_docker_skip_docker_restart=False) == restart() == "when_idle"


def wants_cdi(host, managed=True, configured=True):
    docker = {"docker": Engine("docker", runtime_configured=configured)}
    state = changed(BASE, toolkit={"managed": managed, "ctk": "/usr/bin/nvidia-ctk"}, engine_details=docker)
    return Node(host, state).plans(["toolkit"])["toolkit"]["cdi"]


def test_a_toolkit_without_a_record_stays_without_cdi_if_it_was_installed_so(image):
    assert (wants_cdi(image), wants_cdi(image, managed=False)) == (False, True)


def test_a_provisioned_node_without_a_record_stays_without_cdi_if_it_has_no_engine(node):
    node.run(["readiness"])
    node.forget()
    assert not wants_cdi(node.host, configured=False)


def test_a_first_run_that_stopped_after_the_toolkits_packages_has_not_turned_cdi_off(node):
    assert wants_cdi(node.host, configured=False)
    node.run(["readiness"])
    assert wants_cdi(node.host)


@pytest.mark.parametrize(
    ("named", "left_alone"),
    [
        ([], set(KINDS)),
        ("", set(KINDS)),
        ("Docker, cri-o", set(KINDS) - {"docker", "crio"}),
        (["auto"], set()),
        (["k3s", "AUTO"], set()),
    ],
)
def test_the_doctor_learns_which_engines_were_left_out(node, named, left_alone):
    assert installed_toolkit(node.host).left_alone == ()
    node.run(["toolkit"], nvidia_container_toolkit_engines=named)
    assert set(installed_toolkit(node.host).left_alone) == left_alone


@pytest.mark.parametrize("held", [True, False])
def test_a_toolkit_without_a_record_stays_below_the_floor_if_we_hold_it_there(image, held):
    installed = dict.fromkeys(TOOLKIT_PACKAGES, Package("1.17.8-1", held=held))
    state = changed(BASE, toolkit={"managed": True, "version": "1.17.8"}, platform={"packages": installed})
    assert bool(Node(image, state).plans(["toolkit"])["toolkit"]["install"]) != held


@pytest.mark.parametrize(("cdi", "status"), [("No", "skip"), (True, "warn")])
def test_the_doctor_asks_for_no_cdi_spec_where_none_is_wanted(node, cdi, status):
    node.run(["toolkit"], nvidia_container_toolkit_cdi=cdi)
    toolkit = replace(installed_toolkit(node.host), ctk="/usr/bin/nvidia-ctk")
    state = replace(changed(HEALTHY, cdi={"refresh_enabled": True}), toolkit=toolkit)
    assert cdi_checks.spec(state).status == status


def test_a_damaged_record_leaves_no_engine_out(image):
    image.put(record_path("nvidia_container_toolkit"), "{")
    assert installed_toolkit(image).left_alone == ()


def test_the_toolkit_keeps_a_mirror_whose_address_has_a_token(image):
    def with_source(url):
        return changed(BASE, apt_sources=(AptSource(APT_REPOSITORY, f"{url}/stable/deb/$(ARCH)", "/"),))

    mirror = "https://mirror.example/Zq81kXw0Pb77aLmn"
    planned = Node(image, with_source(scrubbed(mirror))).plans(["toolkit"], nvidia_container_toolkit_version="latest")
    found = packages.repositories(with_source(mirror), PackageConfig(**planned["toolkit"]["install"]))
    assert f"URIs: {mirror}/stable/deb/" in found.files[APT_REPOSITORY]
