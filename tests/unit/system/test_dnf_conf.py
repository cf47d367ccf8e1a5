"""dnf.conf is read as libdnf reads it, and a hold leaves the user's lines alone."""

import json
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.system.packages import dnf_conf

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


HELD = st.lists(st.from_regex(r"[a-c]{1,2}\*?", fullmatch=True), max_size=4, unique=True)
SETTINGS = st.lists(
    st.sampled_from(["gpgcheck=1", "# excludepkgs=x", "", "proxy = http://h", "exclude=theirs"]), max_size=4
)


@given(SETTINGS, HELD, HELD, st.sampled_from(["", "\n", "\n[site]\nexcludepkgs=own\n"]))
def test_holds_come_and_go_and_nothing_else_changes(lines, theirs, ours, tail):
    ours = [f"nvidia-{name}" for name in ours]
    text = "\n".join(["[main]", *([f"excludepkgs={','.join(theirs)}"] if theirs else []), *lines]) + tail
    held = dnf_conf.with_excluded(text, ours, ())
    assert set(dnf_conf.excluded(held, "f")) == {*dnf_conf.excluded(text, "f"), *ours}
    assert dnf_conf.with_excluded(held, ours, ()) == held
    assert dnf_conf.with_excluded(held, (), ours).rstrip("\n") == text.rstrip("\n")


@pytest.mark.parametrize("text", ["", "[main]\r\nexcludepkgs = a\r\n  b\r\nbest=1\r\n", "[site]\nname=x"])
def test_holds_go_into_main(text):
    held = dnf_conf.with_excluded(text, ["n"], ())
    assert dnf_conf.excluded(held, "f") == [*dnf_conf.excluded(text, "f"), "n"]
    assert ("best=1" in held) is ("best=1" in text)


def test_a_dnf_conf_that_does_not_parse_is_named():
    with pytest.raises(NodeError, match=r"/etc/dnf/dnf\.conf does not parse"):
        dnf_conf.excluded("[main]\nnonsense\n", "/etc/dnf/dnf.conf")
