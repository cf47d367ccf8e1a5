"""What a node keeps of the driver's variables between runs."""

import contextlib
from dataclasses import replace

import pytest

from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.system.packages.catalog import driver_files
from plugins.module_utils.system.packages.state import AptSource
from plugins.plugin_utils import run_plan
from plugins.plugin_utils.planning import BY_NAME
from tests.unit.builders import changed
from tests.unit.provision.nodes import BASE, OURS, Node, record_path

BUILD = {
    "nvidia_driver_hold_kernel": True,
    "nvidia_driver_graphics": True,
    "nvidia_driver_packages": ["nvidia-driver-550"],
    "nvidia_driver_signing_key": "/root/mok.key",
    "nvidia_driver_signing_certificate": "/root/mok.der",
    "nvidia_driver_repository_url": "https://mirror.example/cuda",
}


def driver_variables(node, **variables):
    return node.plans(["driver"], **variables)["driver"]["variables"]


def test_the_driver_keeps_how_it_was_built(image):
    node = Node(image, OURS)
    node.run(["driver", "fabric"], nvidia_fabric_enabled=False, **BUILD)
    assert {**BUILD, "nvidia_fabric_enabled": False}.items() <= driver_variables(node).items()
    assert driver_variables(node, nvidia_driver_branch=550)["nvidia_driver_packages"]
    assert driver_variables(node, nvidia_driver_module_type="open")["nvidia_driver_packages"] == []
    someone_elses = driver_variables(Node(image, BASE))
    assert someone_elses["nvidia_driver_hold_kernel"] is False
    assert someone_elses["nvidia_driver_repository_url"] == "https://mirror.example/cuda"


@pytest.mark.parametrize(
    ("asked", "stay"), [({"branch": "R550"}, True), ({"version": "550.999.01"}, True), ({"branch": "lts"}, False)]
)
def test_the_drivers_packages_stay_within_their_branch(image, asked, stay):
    node = Node(image, OURS)
    node.run(["driver"], **BUILD)
    given = {f"nvidia_driver_{name}": value for name, value in asked.items()}
    planner = node.planner(given)
    with contextlib.suppress(NodeError):  # this node cannot have every driver
        run_plan.plan_run(planner, [BY_NAME["driver"]], [], {})
    assert ("nvidia_driver_packages" in planner.earlier["nvidia_driver"]) == stay


@pytest.mark.parametrize("recorded", [True, False])
def test_a_run_that_leaves_the_driver_alone_forgets_nothing_of_it(image, recorded):
    record = replace(OURS.platform.record, holds_kernel=not recorded)
    node = Node(image, changed(OURS, platform={"record": record}))
    if recorded:
        node.run(["driver"], nvidia_driver_hold_kernel=True)
    node.run(["driver"], nvidia_driver_source="existing")
    assert driver_variables(node)["nvidia_driver_hold_kernel"] is True


def test_a_driver_without_a_record_keeps_its_hold_its_key_and_its_mirror(image):
    image.put(driver_files.SIGNING_CONFIG, "mok_signing_key=/root/mok.key\nmok_certificate=/root/mok.der\n")
    record = replace(OURS.platform.record, holds_kernel=True, certificate="/root/mok.der")
    source = AptSource(driver_files.APT_REPOSITORY, "https://mirror.example/cuda/debian13/x86_64", "/")
    found = driver_variables(Node(image, changed(OURS, platform={"record": record}, apt_sources=(source,))))
    for name in ("hold_kernel", "signing_key", "signing_certificate", "repository_url"):
        assert found[f"nvidia_driver_{name}"] == BUILD[f"nvidia_driver_{name}"]


@pytest.mark.parametrize(
    ("more", "held"),
    [
        ({}, True),
        ({"gpunode_mode": "live"}, False),
        ({"nvidia_driver_hold_kernel": False}, False),
        ({"image_seal_keep": "logs, Signing-Keys"}, False),
    ],
)
def test_an_image_that_loses_its_signing_key_holds_its_kernel(image, more, held):
    key = {name: value for name, value in BUILD.items() if "signing" in name}
    assert driver_variables(Node(image, OURS), **key, **more)["nvidia_driver_hold_kernel"] is held
    assert driver_variables(Node(image, OURS), **more)["nvidia_driver_hold_kernel"] is False


def test_no_record_holds_a_token(image):
    Node(image, OURS).run(["driver"], nvidia_driver_repository_url="https://mirror.example/Zq81kXw0Pb77aLmn/cuda")
    assert "Zq81" not in image.read(record_path("nvidia_driver"))
