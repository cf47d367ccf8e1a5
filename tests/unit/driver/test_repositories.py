"""Repositories are added once, and those that the machine has are used as they are."""

import pytest

from plugins.module_utils.system.packages.catalog import driver_files
from plugins.module_utils.system.packages.state import AptSource, DnfRepository, Package
from tests.unit.builders import changed, settings
from tests.unit.driver_builders import bare, spec_for

URI = "http://mirror.example/debian"
NVIDIA = "https://developer.download.nvidia.com/compute/cuda/repos"
OUR_REPO = "/etc/yum.repos.d/gpunode-cuda.repo"
DEBIAN = changed(bare("debian 13"), platform={"codename": "trixie"})


def source(suite="trixie", components="main", uri=URI, key="", file="/etc/apt/sources.list"):
    return AptSource(file, uri, suite, tuple(components.split()), key)


def added_components(*sources):
    return settings(spec_for(changed(DEBIAN, apt_sources=sources)).repositories.files[driver_files.APT_COMPONENTS])


@pytest.mark.parametrize("suite", ["trixie", "trixie-security", "stable-updates"])
def test_missing_components_come_from_the_same_mirror_with_the_same_key(suite):
    key = "/usr/share/keyrings/debian-archive-keyring.gpg"
    ours = source(suite, "contrib non-free", key=key, file=driver_files.APT_COMPONENTS)
    expected = ["Types: deb", f"URIs: {URI}", f"Suites: {suite}", "Components: contrib non-free", f"Signed-By: {key}"]
    assert added_components(source(suite, "main non-free-firmware", key=key)) == expected
    assert added_components(source(suite, "main non-free-firmware", key=key), ours) == expected


@pytest.mark.parametrize(
    "sources",
    [
        pytest.param([source(), source(components="contrib non-free non-free-firmware")], id="all listed"),
        pytest.param([source("trixie-backports")], id="backports"),
        pytest.param([source("sid")], id="another release"),
        pytest.param([source(key="/etc/apt/keyrings/vendor.asc")], id="a third party's key"),
        pytest.param([source(components="stable")], id="a third party's component"),
        pytest.param([source(uri="https://ppa.launchpadcontent.net/a/b/ubuntu")], id="a PPA"),
        pytest.param([source(uri="https://***@mirror.example/debian")], id="hidden password"),
    ],
)
def test_other_sources_are_not_extended(sources):
    assert added_components(*sources) == []


@pytest.mark.parametrize(
    ("has", "url", "adds"),
    [
        ("", NVIDIA, True),
        (f"{NVIDIA}/ubuntu2404/x86_64", NVIDIA, False),
        ("http://developer.download.nvidia.cn/compute/cuda/repos/ubuntu2404/x86_64", NVIDIA, False),
        (f"{NVIDIA}/ubuntu2204/x86_64", NVIDIA, True),
        (f"{NVIDIA}/ubuntu2404/x86_64", "http://mirror.example/", True),
        ("https://***@mirror.example/ubuntu2404/x86_64", "https://mirror.example", False),
        ("file:/srv/cuda/ubuntu2404/x86_64", "file:///srv/cuda", False),
    ],
)
def test_nvidias_apt_repository_is_added_unless_the_machine_has_it(has, url, adds):
    found = spec_for(changed(bare(), apt_sources=(source("/", "", has),)), repository_url=url).repositories
    assert (bool(found.files[driver_files.APT_REPOSITORY]), bool(found.keys)) == (adds, adds)


def test_ours_gives_way_to_one_that_came_later():
    both = tuple(
        source("/", "", f"{NVIDIA}/ubuntu2404/x86_64", file=each) for each in (driver_files.APT_REPOSITORY, "/a.list")
    )
    found = spec_for(changed(bare(), apt_sources=both)).repositories
    assert (found.files, found.outdated) == ({driver_files.APT_REPOSITORY: ""}, True)


@pytest.mark.parametrize("enabled", [True, False])
def test_a_dnf_repository_is_used_under_its_own_name(enabled):
    theirs = DnfRepository("/etc/yum.repos.d/cuda.repo", "cuda", f"{NVIDIA}/rhel9/x86_64", enabled)
    found = spec_for(bare("rocky 9", dnf_repositories=(theirs,))).repositories
    assert (found.files, found.own, found.enable) == ({OUR_REPO: ""}, ("cuda",), () if enabled else ("cuda",))


@pytest.mark.parametrize(
    ("state", "release_packages", "files"),
    [
        (bare("rocky 9"), ("epel-release",), ["cuda"]),
        (bare("rhel 9"), (), ["cuda", "epel"]),
        (bare("rhel 9", packages={"dkms": Package("3")}), (), ["cuda"]),
        (bare("rocky 9", dnf_repositories=(DnfRepository("/e.repo", "site-EPEL"),)), (), ["cuda"]),
        (bare("amzn 2023"), ("nvidia-release",), []),
    ],
)
def test_what_dnf_gets(state, release_packages, files):
    found = spec_for(state).repositories
    assert found.release_packages == release_packages
    assert list(found.files) == [f"/etc/yum.repos.d/gpunode-{name}.repo" for name in files]
    assert all("gpgcheck=1" in text for text in found.files.values())
    assert len(found.keys) == len(files)


@pytest.mark.parametrize("system", ["ubuntu 24.04", "debian 13", "rhel 9", "rocky 9", "amzn 2023"])
def test_nothing_is_added_when_told_so(system):
    found = spec_for(changed(bare(system), apt_sources=(source("noble"),)), legacy={"add_repos": "no"}).repositories
    assert (found.files, found.keys, found.release_packages) == ({}, (), ())
