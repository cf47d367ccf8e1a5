"""modprobe.d is read as kmod reads it. Where this machine has kmod, the real one is the judge."""

import os
import shutil
import subprocess
import tempfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plugins.module_utils.base.layout import SYSTEM_PATH
from plugins.module_utils.system.gpus.probe import driver
from plugins.module_utils.system.kernels.probe import modprobe
from tests.unit.builders import Tree
from tests.unit.images import Link

MODPROBE = shutil.which("modprobe", path=":".join(SYSTEM_PATH))
needs_kmod = pytest.mark.skipif(not MODPROBE, reason="kmod is not installed")
ETC, LIB = "/etc/modprobe.d", "/usr/lib/modprobe.d"
BLOCK, REFUSAL = "blacklist nouveau\n", "install nouveau /bin/false\n"

# Name -> the files, and whether they block nouveau.
BLOCKS = {
    "plain": ({f"{ETC}/a.conf": BLOCK}, True),
    "no last newline": ({f"{ETC}/a.conf": BLOCK.strip()}, True),
    "a comment after it": ({f"{ETC}/a.conf": "blacklist nouveau # why\r\n"}, True),
    "CRLF": ({f"{ETC}/a.conf": "blacklist nouveau\r\n"}, False),
    "byte-order mark": ({f"{ETC}/a.conf": f"\ufeff{BLOCK}"}, False),
    "byte-order mark before a comment": ({f"{ETC}/a.conf": f"\ufeff# why\n{BLOCK}"}, True),
    "UTF-16": ({f"{ETC}/a.conf": BLOCK.encode("utf-16")}, False),
    "upper case": ({f"{ETC}/a.conf": "Blacklist nouveau\n"}, False),
    "second name": ({f"{ETC}/a.conf": "blacklist nova nouveau\n"}, False),
    "pattern": ({f"{ETC}/a.conf": "blacklist nouv*\n"}, False),
    "continued": ({f"{ETC}/a.conf": "blacklist \\\n nouveau\n"}, True),
    "continued comment": ({f"{ETC}/a.conf": f"# why \\\n{BLOCK}"}, False),
    "hidden file": ({f"{ETC}/.a.conf": BLOCK}, False),
    "hidden by /dev/null": ({f"{ETC}/a.conf": Link("/dev/null"), f"{LIB}/a.conf": BLOCK}, False),
    "hidden by a namesake": ({f"{ETC}/a.conf": "", f"{LIB}/a.conf": BLOCK}, False),
    "not hidden by a directory": ({f"{ETC}/a.conf/b": "", f"{LIB}/a.conf": BLOCK}, True),
    "linked": ({f"{ETC}/a.conf": Link("../nvidia/b"), "/etc/nvidia/b": BLOCK}, True),
    "install": ({f"{ETC}/a.conf": REFUSAL}, True),
    "install by pattern": ({f"{ETC}/a.conf": "install nouv* /bin/true\n"}, True),
    "install after another": (
        {f"{ETC}/b.conf": REFUSAL, f"{LIB}/a.conf": "install nouveau modprobe -i nouveau"},
        False,
    ),
    "install that goes on": ({f"{ETC}/a.conf": "install nouveau /bin/true; modprobe -i nouveau\n"}, False),
    "install with a softdep": ({f"{ETC}/a.conf": f"{REFUSAL}softdep nouveau pre: drm\n"}, False),
    "alias": ({f"{ETC}/a.conf": "alias nouveau off\n"}, False),
    "no modesetting": ({f"{ETC}/a.conf": "options nouveau modeset=0\r\n"}, True),
    "modesetting again": (
        {f"{ETC}/a.conf": "options nouveau modeset=0", f"{LIB}/b.conf": "options nouveau modeset=1"},
        False,
    ),
}


def with_files(tree, files):
    for path, content in files.items():
        (tree.link if isinstance(content, Link) else tree.put)(path, content)
    return tree


def kmod(tree, *arguments):
    """modprobe with only this tree's settings and modules."""
    directories = (f"--config={tree.root}{each}" for each in modprobe.LASTING)
    command = [MODPROBE, f"--dirname={tree.root}", "--set-version=6.1.0", *directories, *arguments]
    return subprocess.run(command, capture_output=True, check=False).stdout.decode(errors="replace")


@pytest.mark.parametrize(("files", "blocked"), BLOCKS.values(), ids=BLOCKS)
def test_what_blocks_nouveau(image, files, blocked):
    assert driver.probe(with_files(image, files)).nouveau_blocked is blocked


@pytest.fixture(scope="module")
def modules(tmp_path_factory):
    """A kernel's module directory, in which nouveau serves a PCI device."""
    if not MODPROBE or not shutil.which("gcc"):
        pytest.skip("kmod or gcc is not installed")
    root = tmp_path_factory.mktemp("kernel")
    (root / "lib/modules/6.1.0").mkdir(parents=True)
    for name, info in (("nouveau", "alias=pci:v000010DE*"), ("drm", "license=GPL")):
        source = f'const char info[] __attribute__((section(".modinfo"))) = "{info}";'
        subprocess.run(
            ["gcc", "-xc", "-c", "-o", root / f"lib/modules/6.1.0/{name}.ko", "-"], input=source.encode(), check=True
        )
    subprocess.run(
        [MODPROBE.replace("modprobe", "depmod"), "--basedir", root, "6.1.0"], capture_output=True, check=True
    )
    return root / "lib/modules"


@pytest.mark.parametrize(("files", "blocked"), BLOCKS.values(), ids=BLOCKS)
def test_kmod_agrees_when_udev_asks_for_the_gpus_driver(image, modules, files, blocked):
    with_files(image, files).link("/lib/modules", modules)
    steps = kmod(image, "--use-blacklist", "--show-depends", "pci:v000010DEd00001EB8").splitlines()
    loading = [step.split() for step in steps if "nouveau.ko" in step or "modprobe -i nouveau" in step]
    assert any(words[-1] != "modeset=0" for words in loading) is not blocked


WORDS = ["blacklist", "options", "install", "alias", "a-b", "a_b", "[a-c]", "]", "x=1", "#", "\ufeff", "\0"]
GAPS = [" ", " ", "\t", "  ", "\n", "\r\n", "\\\n", " \\\n", "\\\r\n", "\\", "\\\\\n", ""]
STARTS = st.sampled_from(["blacklist ", "options ", " install\t", "alias ", "\ufeffoptions ", "# ", ""])
LINES = st.tuples(STARTS, st.lists(st.tuples(st.sampled_from(WORDS), st.sampled_from(GAPS)).map("".join), max_size=4))
TEXTS = st.lists(LINES.map(lambda line: "".join((line[0], *line[1], "\n"))), max_size=4).map("".join)
PATHS = st.sampled_from([f"{directory}/{name}" for directory in (ETC, LIB) for name in ("a.conf", "B.conf", "c.con")])


@needs_kmod
@settings(deadline=None)
@given(st.dictionaries(PATHS, TEXTS | st.just(Link("/dev/null")), max_size=4))
def test_the_rules_are_those_that_kmod_shows(files):
    with tempfile.TemporaryDirectory() as root:
        tree = Tree(root)
        own = kmod(tree, "--showconfig").split("\n")  # from this machine's kernel command line
        shown = [line for line in kmod(with_files(tree, files), "--showconfig").split("\n") if line not in own]
        rules = modprobe.read(tree)
    for command in ("blacklist", "options", "install", "alias"):
        ours = [
            " ".join(filter(None, (command, each.module, each.argument))) for each in rules if each.command == command
        ]
        assert ours == [line for line in shown if line.startswith(f"{command} ")]


def test_a_block_that_a_reboot_clears_does_not_count(image):
    image.put("/run/modprobe.d/a.conf", BLOCK)
    assert not driver.probe(image).nouveau_blocked


@pytest.mark.parametrize(("program", "blocked"), [("/lib/modprobe.d\0", False), (f"{modprobe.LOCAL}\0", True)])
def test_usr_local_counts_only_with_a_kmod_that_reads_it(image, program, blocked):
    with_files(image, {f"{modprobe.LOCAL}/a.conf": BLOCK, "/usr/bin/kmod": program})
    assert driver.probe(image).nouveau_blocked is blocked


@needs_kmod
def test_this_machines_kmod_names_its_directories():
    with open(os.path.realpath(MODPROBE), "rb") as program:
        assert b"/run/modprobe.d\0" in program.read(modprobe.MAX_FILE)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("options nvidia-current A=1\r\n", [(1, "A", "1")]),
        ("\ufeffoptions nvidia_current A=1\n", []),
        ('\noptions nvidia_current \\\n A="1 B=2" C-D=3\n', [(2, "A", "1 B=2"), (2, "C_D", "3")]),
        ("options nvidia_current A=1 \\\r\n B=2\n", [(1, "A", "1")]),
        ("options nvidia_current A=1 # A=2\n", [(1, "A", "1"), (1, "#", ""), (1, "A", "2")]),
        ("options nvidia* A=1\n", []),
    ],
)
def test_options_are_those_that_the_kernel_gets(text, expected):
    found = modprobe.options(list(modprobe.parse("a.conf", text.encode())), "nvidia_current")
    assert [(each.line, each.key, each.value) for each in found] == expected


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("install nvidia-uvm /bin/false\r\ninstall nvidia* /bin/true\n", [1, 2]),
        ("#\ninstall \\\n nvidia_uvm true\n", [2]),
        ("alias nvidia-* off\n", [1]),
        ("\ufeffinstall nvidia_uvm /bin/false\n", []),
        ("install nvidia-uvm modprobe -i nvidia-current-uvm\ninstall nvidia-uvm /bin/false\n", []),
        ("blacklist nvidia-uvm\n", []),
    ],
)
def test_what_refuses_a_module_by_name(text, lines):
    assert [each.line for each in modprobe.refusing(list(modprobe.parse("a", text.encode())), "nvidia_uvm")] == lines
