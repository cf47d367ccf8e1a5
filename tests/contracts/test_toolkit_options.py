"""Options are set in the toolkit's config.toml, and all else in it stays. nvidia-ctk checks the result."""

import json
import re
import subprocess
from dataclasses import replace

import pytest
import tomllib

from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.concerns.toolkit.apply import set_options
from plugins.module_utils.concerns.toolkit.catalog import CONFIG, ROOT_OPTION, RUNTIMES_OPTION
from plugins.module_utils.concerns.toolkit.checks.consumers import set_option
from plugins.module_utils.concerns.toolkit.config import flattened
from plugins.module_utils.concerns.toolkit.probe import line_numbers
from plugins.module_utils.concerns.toolkit.state import ToolkitConfig
from plugins.module_utils.node_state import Setup
from tests.unit.builders import HEALTHY, Tree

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
    def __init__(self, root, ctk):
        super().__init__(root, live=True)
        self._ctk = ctk

    def run(self, argv, timeout=30, env=None, stdin=""):
        super().run(argv)
        return self._ctk(*(each.replace("--config-file=", f"--config-file={self.root}") for each in argv[1:]))


@pytest.fixture
def node(tmp_path, ctk):
    return Node(tmp_path, ctk)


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


# Each equals the example that nvidia-ctk has for it, and so may be printed as a comment.
EXAMPLES = {
    "root": "/run/nvidia/driver",
    "user": "root:video",
    "debug": "/var/log/nvidia-container-toolkit.log",
    "no-cgroups": False,
}


def test_one_option_leaves_the_values_that_equal_an_example(node):
    text = "[nvidia-container-cli]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in EXAMPLES.items())
    node.put(CONFIG, text)
    assert set_options(node, "ctk", {}, {LEVEL: "debug"}, check_mode=False) == ("", f'{LEVEL} = "debug"\n')
    assert node.read(CONFIG).startswith(text)


@pytest.mark.parametrize(
    "wanted", [EXAMPLES, {"debug": "/var/log/run #1.log", "environment": ["A=# b"]}], ids=["example", "hash"]
)
def test_a_value_is_set_as_it_was_given_and_only_once(node, wanted):
    given = dict(flattened({"nvidia-container-cli": wanted}))
    assert set_options(node, "ctk", {}, given, check_mode=False)[1]
    assert tomllib.loads(node.read(CONFIG))["nvidia-container-cli"].items() >= wanted.items()
    assert set_options(node, "ctk", {}, given, check_mode=False) == ("", "")


@pytest.mark.parametrize(
    "text",
    [
        SITE,
        SITE.replace("\n", "\r\n"),
        '[nvidia-container-cli] # ours\nuser = "root:video"\nroot = "/old" # until May\n[features]\n',
        '[nvidia-container-cli]\nuser = "root:video"\nroot = ""',
    ],
)
def test_a_printed_fix_sets_its_option_and_loses_nothing(ctk, tmp_path, text):
    file = tmp_path / "config.toml"
    file.write_bytes(text.encode())
    state = replace(HEALTHY, setup=Setup(toolkit=ToolkitConfig(str(file), lines=line_numbers(text))))
    (command,) = re.findall("`(.*)`", set_option(state, ROOT_OPTION, "/opt/a b\\'s"))
    subprocess.run(command, shell=True, check=True)
    assert tomllib.loads(file.read_text())["nvidia-container-cli"] == {"user": "root:video", "root": "/opt/a b\\'s"}
    assert all(line in file.read_text() for line in text.splitlines())
    assert ctk("config", f"--config-file={file}").ok


def test_an_option_that_nvidia_ctk_takes_and_the_runtime_would_die_of_changes_nothing(node):
    node.put(CONFIG, SITE)
    given = {"nvidia-container-cli.ldconfig": "/sbin/ldconfig"}
    with pytest.raises(NodeError, match="ldconfig must start with @"):
        set_options(node, "ctk", {}, given, check_mode=False)
    assert node.read(CONFIG) == SITE
