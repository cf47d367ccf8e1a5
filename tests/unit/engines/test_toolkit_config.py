"""Options are set in the toolkit's config.toml, and all else in it stays. The lab's nvidia-ctk is the judge."""

import sys

import pytest

from plugins.module_utils.actions.toolkit_config import set_options
from plugins.module_utils.catalog.toolkit import CONFIG, ROOT_OPTION, RUNTIMES_OPTION
from plugins.module_utils.errors import NodeError
from plugins.module_utils.host import Host
from tests.unit.builders import CHECKOUT, Tree

tomllib = pytest.importorskip("tomllib", reason="the lab's nvidia-ctk needs it")

CTK = [sys.executable, str(CHECKOUT / "tests/lab/node/bin/nvidia-ctk"), "1.20.0"]
LEVEL = "nvidia-container-runtime.log-level"
SITE = """# Ask the platform team first.
disable-require = false

[nvidia-container-cli]
  #debug = "/var/log/nvidia-container-toolkit.log"
  user = 'root:video'  # for the render nodes

[nvidia-container-runtime]
log-level = "info"  # louder fills the disk
runtimes = [
  "runc",  # first
  "crun",
]
"""


class Node(Tree):
    def run(self, argv, timeout=30, env=None, stdin=""):
        super().run(argv)
        return Host().run([*CTK, *(each.replace("--config-file=", f"--config-file={self.root}") for each in argv[1:])])


@pytest.fixture
def node(tmp_path):
    return Node(tmp_path, live=True)


def test_only_the_options_lines_change_and_the_diff_says_so(node):
    node.put(CONFIG, SITE)
    given = {LEVEL: "debug", "nvidia-container-cli.no-cgroups": "true", "disable-require": None}
    foreseen = set_options(node, "ctk", {}, given, check_mode=True)
    assert node.read(CONFIG) == SITE
    assert foreseen == set_options(node, "ctk", {}, given, check_mode=False)
    assert foreseen == (
        f'{LEVEL} = "info"\ndisable-require = false\n',
        f'{LEVEL} = "debug"\nnvidia-container-cli.no-cgroups = true\n',
    )
    expected = SITE.replace('"info"', '"debug"').replace("nodes\n", "nodes\n  no-cgroups = true\n")
    assert node.read(CONFIG) == expected.replace("disable-require = false\n", "")
    assert set_options(node, "ctk", {}, given, check_mode=False) == ("", "")


@pytest.mark.parametrize(
    "text",
    [
        None,
        "# only this",
        SITE.replace("\n", "\r\n"),
        'nvidia-container-runtime.mode = "auto" # dotted\n',
        'nvidia-container-runtime = { mode = "auto" } # inline\n',
        '["nvidia-container-runtime".modes.cdi] # below\n',
    ],
)
def test_any_layout_takes_an_option(node, text):
    if text is not None:
        node.put(CONFIG, text)
    set_options(node, "ctk", {}, {LEVEL: "debug"}, check_mode=False)
    after = node.read(CONFIG)
    assert tomllib.loads(after)["nvidia-container-runtime"]["log-level"] == "debug"
    assert after.count("#") >= (text or "").count("#")


def test_the_roles_own_options_lose_no_entry_and_yield_to_what_a_user_once_gave(node):
    node.put(CONFIG, SITE)
    derived = {ROOT_OPTION: "/driver", RUNTIMES_OPTION: "/crio/crun"}
    set_options(node, "ctk", derived, {ROOT_OPTION: "/mine"}, check_mode=False)
    assert '# first\nruntimes = ["runc", "crun", "/crio/crun"]' in node.read(CONFIG)
    assert set_options(node, "ctk", derived, {}, check_mode=False) == ("", "")
    set_options(node, "ctk", derived, {ROOT_OPTION: None}, check_mode=False)
    assert set_options(node, "ctk", derived, {}, check_mode=False) == ("", f'{ROOT_OPTION} = "/driver"\n')


def test_a_secret_is_on_no_command_line_and_in_no_diff(node):
    shown = set_options(node, "ctk", {}, {"nvidia-container-cli.environment": "A=swordfish:B=1"}, check_mode=False)
    assert 'environment = ["A=swordfish", "B=1"]' in node.read(CONFIG)
    assert "swordfish" not in str([shown, node.calls])


def test_an_unknown_option_changes_nothing(node):
    node.put(CONFIG, SITE)
    with pytest.raises(NodeError, match="undefined field"):
        set_options(node, "ctk", {}, {LEVEL: "debug", "log-levle": "debug"}, check_mode=False)
    assert node.read(CONFIG) == SITE
