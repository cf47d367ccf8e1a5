"""An image that carries both module types: when it gets them, which one a machine loads, and how they are kept."""

from dataclasses import replace

import pytest

from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.base.host import Result
from plugins.module_utils.concerns.driver import proprietary_modules as second_type
from plugins.module_utils.concerns.driver.apply import proprietary_modules
from plugins.module_utils.concerns.driver.checks import driver
from plugins.module_utils.concerns.modules import plan as modules
from plugins.module_utils.concerns.next_boot.state import ModuleInfo
from plugins.module_utils.system.gpus import devices
from plugins.module_utils.system.kernels.catalog.proprietary_modules import DIRECTORY, RULES, RULES_IN_FORCE, UNIT
from plugins.module_utils.system.kernels.probe import kernels as kernels_probe
from plugins.module_utils.system.packages.state import Package, Platform
from plugins.module_utils.workflows.provision.activation import reboot_reasons
from tests.unit import images
from tests.unit.builders import KERNEL, NEW_KERNEL, changed, gpu, kernel, kernels, lines, rendered, role_variables
from tests.unit.builders import VERSION as BAKED
from tests.unit.driver_builders import AWS, B200, K80, T4, V100, VERSION, bare, installed, plan, spec_for

RUNFILE = {"source": "runfile", "version": "580.105.08"}


def carrying(*device_ids, loaded="open", **second):
    """A node from such an image."""
    twin = kernel(AWS, **{"version": VERSION, "type": "proprietary", **second}).module
    both = kernels(replace(kernel(AWS, VERSION, type="open"), second=twin))
    return changed(
        installed(),
        gpus=tuple(map(gpu, device_ids)),
        kernels=replace(both, second_versions=(VERSION,), second_follows=True),
        driver={"loaded_type": loaded, "loaded_version": VERSION if loaded else ""},
    )


@pytest.mark.parametrize("system", ["ubuntu 24.04", "rocky 9", "amzn 2023", "debian 12"])
@pytest.mark.parametrize("given", [{}, {"branch": "lts"}, {"image": False}, RUNFILE])
def test_declared_gpus_of_both_kinds_get_the_open_packages_and_the_second_type(system, given):
    found = spec_for(bare(system), **{"image": True, "target_gpus": [V100, T4, B200], **given})
    assert (found.branch, found.module_type, found.second_type) == (580, "open", True)
    assert not any(recipe.precompiled for recipe in found.recipes)


@pytest.mark.parametrize("targets", [[], [V100, T4], [T4, B200]])
def test_gpus_that_one_type_runs_get_one(targets):
    assert not spec_for(bare(), image=True, target_gpus=targets).second_type


@pytest.mark.parametrize(
    ("state", "given", "cause"),
    [
        (bare(), {"branch": 595}, "V100.*580 or earlier"),
        (bare("debian 13"), {}, "V100.*580 or earlier"),
        (bare(), {"branch": 550}, "B200.*570 or later"),
        (bare(), {"target_gpus": [K80, B200]}, "K80.*470 or earlier"),
        (bare(), {"module_type": "open"}, "a kernel loads only one"),
        (bare(), {"precompiled": True}, "Unset nvidia_driver_precompiled"),
        (bare(), {"secure_boot": True}, "enrolled key"),
        (bare("ubuntu 24.04", V100, B200), {"image": False}, "a kernel loads only one"),
        (installed(record=False), {}, "V100.*proprietary.*installed driver"),
        (carrying(V100), {"image": False, "target_gpus": [], "branch": 595}, "V100.*580 or earlier"),
    ],
)
def test_refusals(state, given, cause):
    with pytest.raises(NodeError, match=cause):
        plan(state, **{"image": True, "target_gpus": [V100, B200], **given})


@pytest.mark.parametrize("state", [carrying(T4), carrying(V100, loaded="proprietary")])
def test_a_later_run_keeps_both_and_no_reboot_is_due(state):
    assert plan(state).work == ""
    assert reboot_reasons(state) == []


@pytest.mark.parametrize(
    "state",
    [
        carrying(T4, version=None),
        carrying(T4, version="580.105.08"),
        carrying(T4, built_for=KERNEL),
        changed(carrying(T4), kernels={"second_follows": False}),
        changed(carrying(T4), kernels={"second_versions": ("580.105.08", VERSION)}),
    ],
)
def test_a_later_run_repairs_the_second_type(state):
    assert "open and proprietary" in plan(state).work


@pytest.mark.parametrize("given", [{"module_type": "open"}, {"branch": 595}, {"state": "absent"}])
def test_the_second_type_goes(given):
    assert not spec_for(carrying(T4), **given).second_type
    assert plan(carrying(T4), **given).work


@pytest.mark.parametrize(
    ("device_ids", "chosen"), [([V100], True), ([V100, T4], True), ([T4], False), ([B200, V100], False), ([], False)]
)
def test_the_gpus_on_the_bus_choose(device_ids, chosen):
    link = f"ln -s {RULES.format(release=AWS)} {RULES_IN_FORCE}"
    assert lines(devices.choose_type(carrying(*device_ids, loaded=""))) == ([link] if chosen else [])


def test_only_such_a_node_has_the_unit_that_chooses():
    units = [rendered(modules.plan(state, role_variables()).files) for state in (carrying(T4), installed())]
    assert [f"/etc/systemd/system/{UNIT}" in each for each in units] == [True, False]


@pytest.mark.parametrize(
    ("state", "image", "status"),
    [
        (installed(), True, "skip"),
        (carrying(T4), True, "pass"),
        (carrying(T4, version=None), True, "fail"),
        (carrying(T4, version=None), False, "warn"),
        (carrying(V100, version="580.105.08"), False, "fail"),
    ],
)
def test_the_finding(state, image, status):
    assert driver.both_module_types(state, image).status == status


@pytest.mark.parametrize(
    ("names", "twins"),
    [
        (
            "nvidia-dkms-580-open nvidia-kernel-source-580-open nvidia-utils-580",
            "nvidia-dkms-580 nvidia-kernel-source-580",
        ),
        ("nvidia-dkms-580-server-open nvidia-headless-no-dkms-580-server-open", "nvidia-dkms-580-server"),
        ("nvidia-kernel-open-dkms nvidia-open", "nvidia-kernel-dkms"),
        ("kmod-nvidia-open-dkms", "kmod-nvidia-latest-dkms"),
    ],
)
def test_the_packages_that_hold_the_sources(names, twins):
    platform = Platform(packages=dict.fromkeys(names.split(), Package(f"3:{VERSION}-1")))
    assert second_type.packages(platform) == [(name, f"3:{VERSION}-1") for name in twins.split()]


def test_a_rule_loads_what_its_module_links_to_first():
    text = second_type.rules({"nvidia-drm": ModuleInfo("/x.ko", depends=("nvidia-modeset", "drm"))})
    assert "install nvidia-drm /sbin/modprobe -a nvidia nvidia-modeset drm; /sbin/insmod /x.ko $CMDLINE_OPTS" in text


@pytest.fixture
def node(tmp_path):
    """DKMS has built the open modules for one kernel."""
    image = images.baked(tmp_path)
    image.put(f"/usr/src/gpunode-proprietary-{BAKED}/dkms.conf")
    image.put(f"/var/lib/dkms/nvidia/{BAKED}/{KERNEL}/x86_64/module/nvidia.ko")
    image.answer("rm -rf", "")
    return image


def test_a_kernel_gets_what_dkms_built_and_a_removed_one_loses_it(node):
    for name in ("nvidia", "nvidia-uvm"):
        built = f"/var/lib/dkms/gpunode-proprietary/{BAKED}/{KERNEL}/x86_64/module/{name}.ko.xz"
        node.put(built, images.module(license="NVIDIA"))
    node.put(RULES.format(release=NEW_KERNEL))
    proprietary_modules.follow_kernels(node)
    found = kernels_probe.probe(node).second_for(KERNEL)
    assert (found.type, found.path) == ("proprietary", f"{DIRECTORY.format(release=KERNEL)}/proprietary-nvidia.ko.xz")
    assert not node.exists(RULES.format(release=NEW_KERNEL))


def test_a_failed_build_names_its_first_error(node):
    node.answer("dkms build", Result(10, err="Bad return status"))
    node.put(f"/var/lib/dkms/gpunode-proprietary/{BAKED}/build/make.log", "nv.c:1:1: error: planted\n")
    with pytest.raises(NodeError, match="error: planted"):
        proprietary_modules.follow_kernels(node)
    assert kernels_probe.probe(node).second_for(KERNEL) is None
