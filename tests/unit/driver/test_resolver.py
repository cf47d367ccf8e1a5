"""From GPUs, platform and config to source, branch, module type and packages."""

import pytest

from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.system.gpus.catalog import gpus
from plugins.module_utils.system.packages.catalog import platforms
from tests.unit.builders import changed
from tests.unit.driver_builders import (
    A100,
    AWS,
    B200,
    GB200,
    GH200,
    K80,
    T4,
    UNKNOWN,
    V100,
    bare,
    chosen,
    driver_names,
    installed,
    spec_for,
)

EL = [f"{name} {version}" for name in ("rhel", "rocky", "almalinux") for version in ("8.10", "9.6", "10.0")]
UBUNTU_TO_580 = "libnvidia-cfg1-B libnvidia-compute-B nvidia-compute-utils-B nvidia-dkms-B-open nvidia-utils-B"
UBUNTU_FROM_590 = "libnvidia-compute nvidia-dkms-open nvidia-persistenced"
SERVER = f"linux-modules-nvidia-B-server-open-{AWS} nvidia-headless-no-dkms-B-server-open nvidia-utils-B-server"
DEBIANS = "libcuda1 nvidia-modprobe nvidia-open-kernel-dkms nvidia-persistenced nvidia-smi"
NVIDIAS_DEBIAN = "nvidia-driver-cuda nvidia-kernel-open-dkms"
RPM = "kmod-nvidia-open-dkms nvidia-driver-cuda"
RPM_TO_555 = "kmod-nvidia-open-dkms nvidia-driver-NVML nvidia-driver-cuda"
FROM_590 = "590 595 610 615 620"
# Systems, source, NVIDIA's folder, branches, the open packages with B for the branch, and whether there are streams.
TABLE = [
    (["ubuntu 22.04"], "nvidia", "ubuntu2204", "535 550 570 575 580", UBUNTU_TO_580, False),
    (["ubuntu 22.04"], "nvidia", "ubuntu2204", FROM_590, UBUNTU_FROM_590, False),
    (["ubuntu 24.04"], "nvidia", "ubuntu2404", "550 570 575 580", UBUNTU_TO_580, False),
    (["ubuntu 24.04"], "nvidia", "ubuntu2404", FROM_590, UBUNTU_FROM_590, False),
    (["ubuntu 26.04"], "nvidia", "ubuntu2604", "595 610 615 620", UBUNTU_FROM_590, False),
    (["ubuntu 22.04", "ubuntu 24.04", "ubuntu 26.04"], "distro", "", "580 595 615", SERVER, False),
    (["debian 12"], "distro", "", "535", DEBIANS, False),
    (["debian 13"], "distro", "", "550", DEBIANS, False),
    (["debian 12"], "nvidia", "debian12", f"570 575 580 {FROM_590}", NVIDIAS_DEBIAN, False),
    (["debian 13"], "nvidia", "debian13", FROM_590, NVIDIAS_DEBIAN, False),
    (EL[0::3], "nvidia", "rhel8", "535 550", RPM_TO_555, True),
    (EL[1::3], "nvidia", "rhel9", "535 550", RPM_TO_555, True),
    (EL[0::3], "nvidia", "rhel8", f"570 575 580 {FROM_590}", RPM, True),
    (EL[1::3], "nvidia", "rhel9", f"570 575 580 {FROM_590}", RPM, True),
    (EL[2::3], "nvidia", "rhel10", f"580 {FROM_590}", RPM, False),
    (EL[-2:], "distro", "", "580", "nvidia-driver-cuda nvidia-open-kmod", False),
    (["amzn 2023"], "distro", "", "580", RPM, False),
    (["amzn 2023"], "nvidia", "amzn2023", f"570 575 580 {FROM_590}", RPM, True),
]
CASES = [
    pytest.param(
        *machine, system, source, folder, int(branch), names, streams, id=f"{system}-{source}-{branch}-{machine[0]}"
    )
    for systems, source, folder, branches, names, streams in TABLE
    for system in systems
    for branch in branches.split()
    for machine in (("x86_64", "x86_64"), ("aarch64", "sbsa"))
    if (system, source, machine[0]) != ("amzn 2023", "distro", "aarch64")
]


@pytest.mark.parametrize(("architecture", "nvidias", "system", "source", "folder", "branch", "names", "streams"), CASES)
def test_every_platform_architecture_and_branch(architecture, nvidias, system, source, folder, branch, names, streams):
    found = spec_for(bare(system, architecture=architecture), source=source, branch=branch, module_type="open")
    assert driver_names(found) == names.replace("B", str(branch))
    assert found.stream == (f"{branch}-open" if streams else "")
    added = [key.url.rpartition("/")[0] for key in found.repositories.keys if "cuda" in key.url]
    assert added == ([f"https://developer.download.nvidia.com/compute/cuda/repos/{folder}/{nvidias}"] if folder else [])


def test_the_table_leaves_nothing_out():
    tested = {
        (platforms.find(*each.values[2].split()).version, each.values[2].split()[0], *each.values[3:6:2])
        for each in CASES
    }
    assert tested == {
        (system.version, system.id, name, branch)
        for system in platforms.SYSTEMS
        for name, source in system.sources.items()
        for branch in source.branches
    }


@pytest.mark.parametrize(
    ("system", "device_ids", "given", "expected"),
    [
        *((system, [T4], {}, "nvidia 580 open") for system in ("ubuntu 22.04", "ubuntu 24.04", "debian 12", *EL)),
        ("ubuntu 26.04", [T4], {}, "distro 580 open"),
        ("debian 13", [T4], {}, "distro 550 proprietary"),
        ("amzn 2023", [T4], {}, "distro 580 open"),
        ("debian 13", [B200], {}, "nvidia 595 open"),
        ("debian 13", [GH200], {}, "distro 550 open"),
        ("debian 13", [T4], {"target_gpus": [A100]}, "nvidia 595 open"),
        ("ubuntu 26.04", [T4], {"target_gpus": [B200]}, "nvidia 595 open"),
        ("ubuntu 24.04", [V100], {}, "nvidia 580 proprietary"),
        ("ubuntu 24.04", [V100, T4], {}, "nvidia 580 proprietary"),
        ("ubuntu 24.04", [V100, B200], {"target_gpus": [B200]}, "nvidia 580 open"),
        ("ubuntu 24.04", [V100], {"image": True}, "nvidia 580 open"),
        ("ubuntu 24.04", ["2c3a"], {}, "nvidia 595 open"),
        ("ubuntu 24.04", ["3041"], {}, "nvidia 620 open"),
        ("ubuntu 24.04", [UNKNOWN], {}, "nvidia 580 open"),
        ("ubuntu 22.04", [T4], {"branch": 535}, "nvidia 535 proprietary"),
        ("ubuntu 24.04", [T4], {"branch": " LTS"}, "nvidia 620 open"),
        ("ubuntu 24.04", [V100], {"branch": "lts"}, "nvidia 580 proprietary"),
        ("ubuntu 24.04", [T4], {"branch": "lts", "module_type": "proprietary"}, "nvidia 580 proprietary"),
        ("ubuntu 24.04", [T4], {"branch": "lts", "source": "distro"}, "distro 580 open"),
        ("amzn 2023", [T4], {"branch": "Production"}, "nvidia 595 open"),
        ("amzn 2023", [T4], {"branch": "R595", "source": "distro"}, "distro 595 open"),
        ("rocky 9", [T4], {"version": "570.169"}, "nvidia 570 open"),
        ("rocky 9", [T4], {"branch": "625"}, "nvidia 625 open"),
        ("debian 13", [T4], {"branch": 580, "repository_url": "http://mirror.example"}, "nvidia 580 open"),
        ("ubuntu 24.04", [T4], {"secure_boot": True}, "distro 580 open"),
        ("almalinux 9", [T4], {"precompiled": "yes"}, "distro 580 open"),
        ("ubuntu 20.04", [K80], {"source": "runfile", "version": "470.256.02"}, "runfile 470 proprietary"),
    ],
)
def test_what_is_chosen(system, device_ids, given, expected):
    assert chosen(bare(system, *device_ids), **given) == expected


@pytest.mark.parametrize(
    ("state", "given", "expected"),
    [
        (installed(version="570.211.01"), {}, "nvidia 570 open"),
        (installed(version="570.211.01"), {"target_gpus": ["3182"]}, "nvidia 580 open"),
        (installed(), {"source": "distro"}, "distro 580 open"),
        (installed(version="570.211.01"), {"source": "distro"}, "distro 580 open"),
        (installed(record=False, version="570.211.01"), {"source": "nvidia"}, "nvidia 570 open"),
        (installed(), {"target_gpus": [V100]}, "nvidia 580 proprietary"),
    ],
)
def test_what_is_installed_stays_unless_something_speaks_against_it(state, given, expected):
    assert chosen(state, **given) == expected


@pytest.mark.parametrize(
    ("system", "device_ids", "given", "message"),
    [
        (
            "ubuntu 24.04",
            [V100],
            {"branch": 595},
            r"V100.*580 or earlier.*proprietary modules: nvidia with branch .*580;",
        ),
        ("ubuntu 24.04", [V100], {"branch": "production"}, "V100.*580 or earlier.*would work"),
        ("ubuntu 24.04", [V100], {"module_type": "open"}, "V100.*proprietary kernel modules"),
        (
            "ubuntu 24.04",
            [B200],
            {"module_type": "proprietary"},
            "B200.*open kernel modules.*would work, with the open",
        ),
        ("ubuntu 24.04", [V100, B200], {}, "B200.*open.*V100.*proprietary.*gpunode_target_gpus"),
        ("ubuntu 24.04", [T4], {"branch": 615, "module_type": "proprietary"}, "Branch 615 has only the open"),
        ("ubuntu 24.04", [K80], {}, "K80.*470 or earlier.*runfile"),
        ("ubuntu 24.04", [V100], {"source": "runfile", "version": "595.71.05"}, "V100.*580 or earlier"),
        ("ubuntu 26.04", [V100], {"source": "nvidia"}, "V100.*distro with branch 580"),
        ("ubuntu 26.04", [T4], {"source": "nvidia", "branch": 580}, "no driver for source nvidia and branch 580"),
        ("ubuntu 20.04", [T4], {}, "ubuntu 20.04 has no driver.*runfile"),
        ("debian 13", [B200], {"source": "distro"}, "B200.*570 or later.*nvidia with branch 590"),
        ("debian 13", [T4], {"branch": 580}, "distro with branch 550; nvidia with branch 590"),
        ("debian 13", [T4], {"source": "distro", "target_gpus": [A100]}, "fabric's manager.*nvidia_fabric_enabled"),
        ("rocky 9", [T4], {"source": "distro"}, "no driver for source distro.*nvidia with branch"),
        ("rocky 9", [T4], {"secure_boot": True}, "no precompiled open modules, and Secure Boot.*signing_key"),
        ("almalinux 9", [V100], {"source": "distro"}, "no proprietary modules"),
    ],
)
def test_the_impossible_is_refused_with_what_would_work(system, device_ids, given, message):
    with pytest.raises(NodeError, match=message):
        spec_for(bare(system, *device_ids), **given)


def test_an_architecture_without_a_driver_is_refused():
    with pytest.raises(NodeError, match="x86_64 and aarch64"):
        spec_for(changed(bare(), platform={"architecture": ""}))


@pytest.mark.parametrize(
    ("system", "given", "added"),
    [
        ("ubuntu 24.04", {"branch": 570, "target_gpus": [A100]}, "nvidia-fabricmanager-570"),
        ("ubuntu 24.04", {"branch": 580, "target_gpus": [B200]}, "nvidia-fabricmanager nvlsm"),
        ("ubuntu 24.04", {"branch": 615, "target_gpus": [GB200]}, "nvidia-imex"),
        ("ubuntu 24.04", {"branch": 620, "target_gpus": [A100]}, "libnvidia-fmdrv1 nvidia-fabricmanager-direct"),
        ("ubuntu 24.04", {"branch": 595, "target_gpus": [A100], "source": "distro"}, "nvidia-fabricmanager-595"),
        ("rocky 9", {"branch": 575, "target_gpus": [A100]}, "nvidia-fabric-manager"),
        ("rocky 9", {"branch": 570, "target_gpus": [GB200]}, "nvidia-imex-570"),
        ("rocky 9", {"branch": 620, "target_gpus": [GB200]}, "libnvidia-imex nvidia-imex-direct"),
        ("rocky 9", {"branch": 580, "graphics": True}, "nvidia-driver-libs"),
        ("ubuntu 24.04", {"branch": 595, "graphics": "Yes"}, "libnvidia-decode libnvidia-encode libnvidia-gl"),
        ("ubuntu 24.04", {"branch": 580, "target_gpus": [A100], "nvidia_fabric_enabled": False}, ""),
    ],
)
def test_fabric_and_graphics_packages(system, given, added):
    plain = driver_names(spec_for(bare(system), branch=given["branch"], source=given.get("source", "auto"))).split()
    assert [
        name for name in driver_names(spec_for(bare(system), **given)).split() if name not in plain
    ] == added.split()


@pytest.mark.parametrize(
    ("system", "source", "package"),
    [
        ("ubuntu 24.04", "nvidia", "nvidia-dkms-580"),
        ("ubuntu 24.04", "distro", f"linux-modules-nvidia-580-server-{AWS}"),
        ("debian 12", "nvidia", "nvidia-kernel-dkms"),
        ("debian 13", "distro", "nvidia-kernel-dkms"),
        ("rocky 9", "nvidia", "kmod-nvidia-latest-dkms"),
    ],
)
def test_the_proprietary_module_package(system, source, package):
    found = spec_for(bare(system, V100), source=source)
    assert package in driver_names(found).split()
    assert "open" not in driver_names(found) + found.stream


@pytest.mark.parametrize(
    ("device_id", "branch", "module_type", "objection"),
    [
        (K80, 470, "proprietary", ""),
        (K80, 535, "proprietary", "470 or earlier"),
        (V100, 580, "proprietary", ""),
        (V100, 590, "proprietary", "580 or earlier"),
        (V100, 550, "open", "proprietary"),
        (T4, 620, "open", ""),
        (GH200, 550, "proprietary", "open"),
        (B200, 550, "open", "570 or later"),
        (B200, 570, "open", ""),
        (B200, 0, "", ""),
        (UNKNOWN, 580, "proprietary", "open"),
    ],
)
def test_which_drivers_run_a_gpu(device_id, branch, module_type, objection):
    found = gpus.objection(device_id, branch, module_type)
    assert objection in found
    assert bool(found) is bool(objection)
