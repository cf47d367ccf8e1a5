"""dnf.conf is read as libdnf reads it, and a hold leaves the user's lines alone."""

import json
import subprocess

import pytest

from plugins.module_utils import dnf_conf
from plugins.module_utils.errors import NodeError

COMMENTED = "[main]\nexcludepkgs=a,\n  # why\n  b\nbest=1\n"
# The text, and what is excluded. None where it does not parse.
FILES = [
    (COMMENTED, ["a", "#", "why", "b"]),
    (COMMENTED.replace("\n", "\r\n"), ["a", "#", "why", "b"]),
    ("[main]\nexcludepkgs=a # why\n", ["a", "#", "why"]),
    ("[main]\nexcludepkgs=a\n# b\n; c\n", ["a"]),
    ("[main]\nexcludepkgs=a\n \n\tb\n", ["a", "b"]),
    ('[main]\nexcludepkgs = "a b"\n', ["a", "b"]),
    ("[main]\nexcludepkgs=\n  a\n  b", ["a", "b"]),
    ("[main]\nExcludePkgs=a\n", []),
    ("[main]\nexcludepkgs=a\nexcludepkgs=b\n", ["b"]),
    ("[main] # why\nexclude=a\n[site]\nexcludepkgs=c\n[main]\nexcludepkgs=b\n", ["a", "b"]),
    ("[main]\nexclude=a\nexcludepkgs=,b\n", ["b"]),
    ("# why\n[DEFAULT]\nexcludepkgs=a\n", []),
    ("[main]\nexcludepkgs=a,\n# why\n  b\n", None),
    ("[main]\nexcludepkgs=a,\n\n  b\n", None),
    ("[main]\n  excludepkgs=a\n", None),
    ("excludepkgs=a\n", None),
]
SOUND = [each for each in FILES if each[1] is not None]
# As dnf fills its settings from the file.
LIBDNF = """
import json, sys, libdnf.conf as conf
def excluded(path):
    parser, main = conf.ConfigParser(), conf.ConfigMain()
    try:
        parser.read(path)
    except Exception:
        return None
    for key in parser.options("main") if parser.hasSection("main") else ():
        if key in ("exclude", "excludepkgs"):
            main.optBinds().at(key).newString(conf.Option.Priority_MAINCONFIG, parser.getValue("main", key))
    return list(main.excludepkgs().getValue())
print(json.dumps([excluded(path) for path in sys.argv[1:]]))
"""


@pytest.mark.parametrize(("text", "names"), FILES)
def test_what_is_excluded(text, names):
    if names is None:
        with pytest.raises(NodeError, match=r"f does not parse: line \d"):
            dnf_conf.excluded(text, "f")
    else:
        assert dnf_conf.excluded(text, "f") == names


@pytest.mark.parametrize(("text", "names"), SOUND)
def test_holds_come_and_go(text, names):
    held = dnf_conf.with_excluded(text, ["n", "m*"], ())
    assert dnf_conf.excluded(held, "f") == [*names, "n", "m*"]
    assert dnf_conf.excluded(dnf_conf.with_excluded(held, (), ["n", "m*"]), "f") == names


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_remark_among_the_names_keeps_its_line(newline):
    text = COMMENTED.replace("\n", newline)
    held = dnf_conf.with_excluded(text, ["nvidia-driver"], ())
    assert held == "[main]\nexcludepkgs=a,\n  # why\n  b\n  nvidia-driver\nbest=1\n".replace("\n", newline)
    assert dnf_conf.with_excluded(held, (), ["nvidia-driver"]) == text


def test_libdnf_agrees(tmp_path):
    python = "/usr/bin/python3"
    if subprocess.run(
        ["env", python, "-c", "import libdnf.conf as c; c.ConfigMain()"], capture_output=True, check=False
    ).returncode:
        pytest.skip("python3-libdnf or rpm-common is not installed")
    cases = [*FILES, *((dnf_conf.with_excluded(text, ["n"], ()), [*names, "n"]) for text, names in SOUND)]
    paths = [tmp_path / f"{index}.conf" for index in range(len(cases))]
    for path, (text, _) in zip(paths, cases):
        path.write_bytes(text.encode())
    assert json.loads(subprocess.check_output([python, "-c", LIBDNF, *paths])) == [names for _, names in cases]
