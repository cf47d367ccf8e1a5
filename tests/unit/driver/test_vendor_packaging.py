"""Orders that follow how NVIDIA and Amazon really package and install the driver."""

from dataclasses import replace

import pytest

from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.base.host import Result
from plugins.module_utils.concerns.driver.apply import runfile
from plugins.module_utils.concerns.driver.package_choice import PackageChooser
from plugins.module_utils.system.gpus.probe import driver
from plugins.module_utils.system.kernels.state import Kernel
from plugins.module_utils.system.packages.probe import platform
from plugins.module_utils.system.packages.state import Package
from plugins.module_utils.system.packages.transactions import Offer
from plugins.module_utils.workflows.doctor import diagnose
from plugins.module_utils.workflows.doctor.probe import full_probe
from tests.unit.builders import HEALTHY, changed, gpu, kernels
from tests.unit.driver_builders import VERSION, bare, chosen, installed, names, plan, spec_for

T4G = "1eb4"
OLD_RUNFILE = {"source": "runfile", "version": "535.216.01", "runfile_checksum": "0" * 64}


def test_amazons_own_repository_is_for_x86_alone():
    arm = bare("amzn 2023", T4G, architecture="aarch64")
    assert chosen(arm) == "nvidia 580 open"
    assert "amzn2023/sbsa" in spec_for(arm).repositories.label
    assert chosen(bare("amzn 2023")) == "distro 580 open"
    with pytest.raises(NodeError, match=r"only for x86_64\. These sources would work: nvidia with"):
        spec_for(arm, source="distro")


@pytest.mark.parametrize(("system", "wanted"), [("ubuntu 22.04", True), ("debian 12", True), ("rocky 9.6", False)])
def test_the_installer_gets_libcs_headers(system, wanted):
    assert ("libc6-dev" in names(spec_for(bare(system), source="runfile", version=VERSION))) is wanted
    assert "libc6-dev" not in names(spec_for(bare(system)))


def test_the_facts_list_libcs_headers():
    assert "libc6-dev" in platform.dpkg_packages("Package: libc6-dev\nStatus: install ok installed\nVersion: 2.39\n")


@pytest.mark.parametrize(("branch", "wanted"), [("535", True), ("550", True), ("570", False), ("580", False)])
def test_old_rpm_branches_have_nvml_in_a_package_that_nothing_requires(branch, wanted):
    assert ("nvidia-driver-NVML" in names(spec_for(bare("rocky 9.6"), branch=branch))) is wanted


def test_almas_own_driver_has_no_such_package():
    assert "nvidia-driver-NVML" not in names(spec_for(bare("almalinux 9.6"), source="distro"))


@pytest.mark.parametrize(("present", "absent"), [("libcuda", "libnvidia-ml"), ("libnvidia-ml", "libcuda")])
def test_a_driver_with_one_library_passes_neither_the_proof_nor_the_gate(image, present, absent):
    image.library("/usr/lib64", name=present)
    state = full_probe.read_state(image)
    assert not driver.has_both_libraries(image, state.driver)
    assert "driver.incomplete" in [each.id for each in diagnose.blocking(state, image=True, reboot_due=False)]
    image.library("/usr/lib64", name=absent)
    assert driver.has_both_libraries(image, state.driver)


def old_amazon():
    state = bare("amzn 2023", packages={"kernel6.12": Package("6.12.25-32.101.amzn2023")})
    return changed(state, kernels=kernels(Kernel("6.12.25-32.101.amzn2023.x86_64", bootable=True, lacks=("drm",))))


def chooser(state, *kernel_packages, driver=VERSION):
    found = spec_for(state)
    offers = [Offer(name, f"3:{driver}-1", "amazonlinux") for name in names(found) if "nvidia" in name]
    offers += [Offer(name, "1-1", "amazonlinux") for name in ("dkms", "make", "gcc")]
    offers += [Offer(name, "6.12.25-32.101.amzn2023", "amazonlinux") for name in kernel_packages]
    assert set(kernel_packages) <= set(found.package_names)
    return PackageChooser(found, offers, state.platform)


@pytest.mark.parametrize("stem", ["kernel", "kernel6.12"])
def test_amazons_kernel_packages_go_by_either_name(stem):
    offered = {f"{stem}-devel", f"{stem}-modules-extra"}
    planned = chooser(old_amazon(), *offered).candidates()[0]
    assert {name for name, __ in planned.install if name.startswith("kernel")} == offered


def test_the_name_with_the_series_is_preferred():
    planned = chooser(old_amazon(), "kernel-devel", "kernel6.12-devel").candidates()[0]
    assert [name for name, __ in planned.install if name.startswith("kernel")] == ["kernel6.12-devel"]


def test_amazons_refusals_say_how_to_leave_the_images_release():
    assert "--releasever=latest" in chooser(old_amazon()).refusal()
    assert "--releasever=latest" in chooser(old_amazon(), "kernel-devel", driver="570.133.20").refusal()
    assert "releasever" not in chooser(bare("rocky 9.6")).refusal()


def with_nouveau(in_use=False):
    return changed(bare(), gpus=(gpu(driver="nouveau"),), driver={"nouveau_in_use": in_use})


def commands(host, state, **role_variables):
    runfile.install(host, state, spec_for(state, **{**OLD_RUNFILE, **role_variables}))
    return [" ".join(call.line.split()[:2]) for call in host.calls]


def test_nouveau_makes_way_for_an_installer_that_loads_its_module(live):
    live.answer("", "")
    assert commands(live, with_nouveau()) == ["rmmod nouveau", f"sh {runfile.PATH}"]


def test_nouveau_stays_for_an_installer_that_loads_nothing(live):
    live.answer("", "")
    assert commands(live, with_nouveau(), version=VERSION) == [f"sh {runfile.PATH}"]


def test_nouveau_comes_back_when_the_installer_fails(live):
    live.answer("sh ", Result(1))
    live.answer("", "")
    with pytest.raises(NodeError, match="installer failed"):
        commands(live, with_nouveau())
    assert live.calls[-1].line == "modprobe nouveau"


def test_a_nouveau_in_use_stops_such_an_installer_before_any_change():
    state = with_nouveau(in_use=True)
    with pytest.raises(NodeError, match=r"nouveau.*nvidia_modules.*reboot"):
        plan(state, **OLD_RUNFILE)
    assert plan(state, **{**OLD_RUNFILE, "version": VERSION}).work
    # The installer loads nothing into another kernel than the one that it builds for.
    assert plan(changed(state, kernels=replace(state.kernels, running="6.8.0-1")), **OLD_RUNFILE).work


def test_an_installer_that_cannot_run_beside_the_daemon_is_refused_before_the_packages_go():
    state = changed(installed(), persistenced=HEALTHY.persistenced)
    with pytest.raises(NodeError, match=r"nvidia-persistenced.*gpunode\.core\.upgrade"):
        plan(state, **OLD_RUNFILE)
    assert plan(state, **{**OLD_RUNFILE, "version": "550.163.01"}).work


def test_the_log_of_an_earlier_run_is_not_given_as_the_cause(live):
    live.put(runfile.LOG, "ERROR: nvidia-installer must be run as root\n")
    live.answer("sh ", Result(-9, err="no answer within 7200 s"))
    with pytest.raises(NodeError, match="no answer"):
        commands(live, bare())


@pytest.mark.parametrize(
    ("version", "architecture", "graphics", "present", "absent"),
    [
        ("535.309.01", "x86_64", False, "-m=kernel-open --no-install-compat32-libs --no-drm", "--skip-module-load"),
        ("550.163.01", "aarch64", False, "-m=kernel-open --skip-module-load", "--no-install-compat32-libs"),
        ("580.126.09", "x86_64", True, "--kernel-module-type=open --dkms --no-rebuild-initramfs", "--no-opengl-files"),
    ],
)
def test_the_installers_options(version, architecture, graphics, present, absent):
    state = bare(architecture=architecture)
    words = runfile.options(
        state, spec_for(state, source="runfile", version=version, module_type="open", graphics=graphics)
    )
    assert set(present.split()) <= set(words)
    assert absent not in words
