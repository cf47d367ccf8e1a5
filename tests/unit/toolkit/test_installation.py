"""How often the real apt is called for the toolkit before its installation, and what is refused by then."""

import hashlib
import shutil
from pathlib import Path

import pytest

from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.base.host import Host, Result
from plugins.module_utils.concerns.toolkit import catalog
from plugins.module_utils.concerns.toolkit.apply import Installation
from plugins.module_utils.concerns.toolkit.config import PackageConfig
from plugins.module_utils.node_state import State
from plugins.module_utils.system.packages.apply.apt import Apt
from plugins.module_utils.system.packages.probe import platform
from tests.unit.builders import Tree

pytestmark = pytest.mark.skipif(not shutil.which("apt-get"), reason="apt is not installed")
STANZA = "Package: {}\nVersion: 1.20.0-1\nArchitecture: all\n{}\n\n"


class Node(Tree):
    """Its apt-get and apt-cache are the real ones, on a repository in the tree. It leaves the installation out."""

    def __init__(self, root, relation, installed=()):
        super().__init__(root)
        self.rounds = []
        self.put("/etc/os-release", "ID=debian\nVERSION_ID=13\n")
        self.put("/repo/a.deb", "a")
        offer = f"{relation}\nFilename: ./a.deb\nSize: 1\nSHA256: {hashlib.sha256(b'a').hexdigest()}"
        self.put("/repo/Packages", "".join(STANZA.format(name, offer) for name in catalog.TOOLKIT_PACKAGES))
        self.put("/var/lib/dpkg/status", "".join(STANZA.format(*each) for each in installed))
        self.put("/etc/apt/sources.list", f"deb [trusted=yes] file:{root}/repo ./\n")
        self.put(
            "/apt.conf", f'Dir "{root}/"; Dir::State::status "{root}/var/lib/dpkg/status"; APT::Sandbox::User root;'
        )
        for directory in ("/var/lib/apt/lists/partial", "/var/cache/apt/archives/partial"):
            self.make_directory(directory)

    def run(self, argv, timeout=30, env=None):
        if "install" in argv:
            self.rounds.append(next((each for each in ("--simulate", "--download-only") if each in argv), "install"))
        if argv[0] not in ("apt-get", "apt-cache") or ("install" in argv and self.rounds[-1] == "install"):
            return Result(0)
        return Host.run(self, argv, env={"APT_CONFIG": f"{self.root}/apt.conf"})

    def install(self):
        config = PackageConfig("auto", "", "1.17.8", manage_repository=False, url="", fingerprint="")
        return Installation(self, State(platform=platform.probe(self)), config, None).run()


def test_a_toolkit_that_removes_nothing_is_not_simulated(tmp_path):
    node = Node(tmp_path, "Conflicts: trainer")
    assert "install nvidia-container-toolkit 1.20.0-1" in node.install()
    assert node.rounds == ["--download-only", "install"]


def test_an_older_tool_that_the_toolkit_replaces_may_go(tmp_path):
    former = catalog.SUPERSEDED[0]
    node = Node(tmp_path, f"Conflicts: {former}", [(former, "Status: install ok installed")])
    node.install()
    assert node.rounds[-3:] == ["--simulate", "--download-only", "install"]


@pytest.mark.parametrize(
    ("relation", "selection", "cause"),
    [
        ("Conflicts: trainer", "install", "would remove trainer"),
        ("Conflicts: trainer", "hold", "would remove trainer"),
        ("Depends: libmissing", "install", "cannot be installed: .*libmissing"),
    ],
)
def test_a_refusal_names_its_cause_and_installs_nothing(tmp_path, relation, selection, cause):
    node = Node(tmp_path, relation, [("trainer", f"Status: {selection} ok installed")])
    with pytest.raises(NodeError, match=cause):
        node.install()
    assert "install" not in node.rounds and not node.exists(catalog.RECORD)


def test_apt_builds_its_cache_anew_only_after_a_list_has_changed(tmp_path):
    node = Node(tmp_path, "Conflicts: trainer")

    def read():
        assert Apt(node).refresh() == ""
        versions = {each.version for each in Apt(node).offers(catalog.TOOLKIT_PACKAGES)}
        return versions, node.stat("/var/cache/apt/srcpkgcache.bin").st_mtime_ns

    assert read() == read()
    Path(tmp_path, "repo/Packages").write_text(node.read("/repo/Packages").replace("1.20.0-1", "1.20.10-1"))
    assert read()[0] == {"1.20.10-1"}
