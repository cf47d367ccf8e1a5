"""The repair of an unfinished transaction, as the real apt would carry it out."""

import shutil

import pytest

from plugins.module_utils.base.host import Host
from plugins.module_utils.system.packages.apply import apt
from plugins.module_utils.system.packages.catalog import driver_files
from tests.unit.builders import Tree

pytestmark = pytest.mark.skipif(not shutil.which("apt-get"), reason="apt is not installed")
OLD, NEW = "580.105.08-1", "580.126.09-1"
# Name and version -> what it depends on.
OFFERS = {
    ("linux-headers-aws", "1029"): "linux-headers-1029",
    ("linux-headers-aws", "1031"): "linux-headers-1031",
    ("linux-headers-1029", "1029"): "",
    ("linux-headers-1031", "1031"): "",
    **{("nvidia-dkms", each): f"nvidia-firmware-{each}" for each in (OLD, NEW)},
    **{(f"nvidia-firmware-{each}", each): "" for each in (OLD, NEW)},
    **{("other", each): f"other-data (= {each})" for each in "12"},
    **{("other-data", each): "" for each in "12"},
}


def stanza(name, version, more):
    return f"Package: {name}\nVersion: {version}\nArchitecture: all\nDepends: {OFFERS[name, version]}\n{more}\n\n"


class Simulated(Tree):
    """Its apt-get is the real one, which only says what it would install."""

    def __init__(self, root, unpacked):
        super().__init__(root)
        self.installs = {}
        self.put("/repo/Packages", "".join(stanza(*each, "Filename: ./a.deb\nSize: 1") for each in OFFERS))
        self.put("/var/lib/dpkg/status", "".join(stanza(*each, "Status: install ok unpacked") for each in unpacked))
        self.answer("dpkg-query", "".join(f"iU  {name}={version}\n" for name, version in unpacked))
        self.put("/etc/apt/sources.list", f"deb [trusted=yes] file:{root}/repo ./\n")
        self.put("/apt.conf", f'Dir "{root}/"; Dir::State::status "{root}/var/lib/dpkg/status";\n')
        for directory in ("/var/lib/apt/lists/partial", "/var/cache/apt/archives/partial"):
            self.make_directory(directory)
        assert self._apt(["apt-get", "update", "-o", "APT::Sandbox::User=root"]).ok

    def _apt(self, argv):
        return Host.run(self, argv, env={"APT_CONFIG": f"{self.root}/apt.conf"})

    def run(self, argv, timeout=30, env=None):
        if argv[0] != "apt-get":
            return super().run(argv, timeout, env)
        result = self._apt([*argv, "--simulate"])
        self.installs.update(apt.parse_outcome(result.out).installs)
        return result


def repaired(node):
    apt.Apt(node).finish(interrupted=True)
    assert not node.exists(driver_files.APT_REPAIR_PINS)
    return node.installs


def test_a_metapackage_gets_the_headers_that_a_full_disk_kept_from_it(tmp_path):
    assert repaired(Simulated(tmp_path, [("linux-headers-aws", "1029")])) == {"linux-headers-1029": "1029"}


def test_a_driver_stays_at_its_version(tmp_path):
    assert repaired(Simulated(tmp_path, [("nvidia-dkms", OLD)])) == {f"nvidia-firmware-{OLD}": OLD}


@pytest.mark.parametrize("pins", [driver_files.APT_PINS, "/etc/apt/preferences"])
def test_a_pin_for_another_version_still_counts(tmp_path, pins):
    node = Simulated(tmp_path, [("nvidia-dkms", OLD)])
    node.put(pins, f"Package: nvidia-dkms\nPin: version {NEW}\nPin-Priority: 1001")
    assert repaired(node)["nvidia-dkms"] == NEW


def test_any_other_package_is_mended_as_apt_sees_fit(tmp_path):
    assert repaired(Simulated(tmp_path, [("other", "1")])) == {"other": "2", "other-data": "2"}
