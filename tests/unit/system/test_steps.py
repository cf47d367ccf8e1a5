"""Converging files, and reading what gpg and DKMS say."""

import pytest

from plugins.module_utils.base import layout
from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.system.kernels.probe import dkms
from plugins.module_utils.system.packages.apply import service
from plugins.module_utils.system.steps.apply.files import Entry, converge
from tests.unit.builders import ETC

PATH = "/etc/new/thing"
STATES = {
    "absent": Entry(PATH),
    "empty": Entry(PATH, b""),
    "text": Entry(PATH, b"text\n"),
    "executable": Entry(PATH, b"text\n", mode=0o755),
    "link": Entry(PATH, link="/target"),
    "mask": Entry(PATH, link="/dev/null"),
}


def on_disk(host):
    link, data = host.readlink(PATH), host.read_bytes(PATH)
    return Entry(PATH, link=link) if link or data is None else Entry(PATH, data, mode=host.stat(PATH).st_mode & 0o777)


@pytest.mark.parametrize("after", STATES)
@pytest.mark.parametrize("before", STATES)
def test_anything_converges_on_anything_once(image, before, after):
    image.put("/target", "kept")
    found, wanted = STATES[before], STATES[after]
    converge(image, [found], check_mode=False)
    difference = [] if before == after else [(found, wanted)]
    assert (converge(image, [wanted], check_mode=True), on_disk(image)) == (difference, found)
    assert (converge(image, [wanted], check_mode=False), on_disk(image)) == (difference, wanted)
    assert converge(image, [wanted], check_mode=False) == []
    assert image.read("/target") == "kept"


def test_a_link_through_lib_equals_one_through_usr_lib(image):
    image.put("/usr/lib/a.service")
    image.link("/lib", "usr/lib")
    image.link(PATH, "/lib/a.service")
    assert converge(image, [Entry(PATH, link="/usr/lib/a.service")], check_mode=False) == []


def test_a_directory_in_the_way_stops_everything_before_any_change(image):
    image.make_directory(PATH)
    with pytest.raises(NodeError, match=PATH):
        converge(image, [Entry("/first", b"x"), STATES["text"]], check_mode=False)
    assert not image.exists("/first")


@pytest.mark.parametrize(
    ("path", "is_live", "check_mode", "due"),
    [
        (f"{ETC}/a.service", True, False, True),
        (f"{ETC}/a.service", True, True, False),
        (f"{ETC}/a.service", False, False, False),
        (PATH, True, False, False),
    ],
)
def test_a_changed_unit_makes_a_reload_due(live, path, is_live, check_mode, due):
    live.live = is_live
    converge(live, [Entry(path, b"x")], check_mode)
    assert live.exists(layout.RELOAD_DUE) is due


@pytest.mark.parametrize(
    ("loaded", "texts", "due"),
    [
        (True, ["options nvidia A=1"], True),
        (True, ["options nvidia A=1", "options nvidia A=2"], True),
        (True, ["options nvidia A=1", "options nvidia A=2", "blacklist nouveau"], False),
        (True, ["blacklist nouveau\noptions nouveau modeset=0"], False),
        (False, ["options nvidia A=1"], False),
    ],
)
def test_options_are_due_while_they_differ_from_those_loaded(live, loaded, texts, due):
    if loaded:
        live.put("/sys/module/nvidia/initstate", "live\n")
    for text in texts:
        converge(live, [Entry(layout.MODPROBE_CONFIG, text.encode())], check_mode=False)
    assert live.exists(layout.MODULE_OPTIONS_DUE) is due


PINNED, OTHER = "A" * 40, "B" * 40


def key(fingerprint, kind="pub"):
    return f"{kind}:-:4096:1:{fingerprint[-16:]}:1500000000:::-:::scESC:\nfpr:::::::::{fingerprint}:\n"


@pytest.mark.parametrize(
    ("listing", "expected"),
    [
        (key(PINNED) + "uid:-::::1500000000::0::Packager:\n" + key(OTHER, "sub"), [PINNED]),
        (key(PINNED) + key(OTHER), [PINNED, OTHER]),
        pytest.param(
            key(PINNED).replace("\nfpr", f"\nrvk:::1::::::{OTHER}:80:\nfpr"), [PINNED], id="a designated revoker"
        ),
        ("", []),
    ],
)
def test_primary_fingerprints(listing, expected):
    assert service.primary_fingerprints(listing) == expected


@pytest.mark.parametrize(
    "listing",
    [
        pytest.param("", id="no key"),
        pytest.param(key(OTHER), id="another key"),
        pytest.param(key(PINNED) + key(OTHER), id="a second key"),
        pytest.param(key(OTHER) + key(PINNED, "sub"), id="only a subkey"),
        pytest.param(
            key(PINNED) + key(OTHER).replace("\nfpr", f"\nrvk:::1::::::{PINNED}:80:\nfpr"),
            id="a second key with a designated revoker",
        ),
    ],
)
def test_only_the_pinned_key_alone_is_trusted(image, listing):
    image.answer("gpg", key(PINNED))
    service.verify_key(image, b"key", PINNED, "the download")
    image.answer("gpg", listing)
    with pytest.raises(NodeError, match=f"the download.*{PINNED}"):
        service.verify_key(image, b"key", PINNED, "the download")


@pytest.mark.parametrize(
    "line",
    [
        "nv.c:12:5: error: implicit declaration of function 'follow_pfn'",
        "nv.h:3:10: fatal error: stdarg.h: No such file or directory",
        "ERROR: modpost: GPL-incompatible module nvidia.ko uses GPL-only symbol",
        "cc1: cannot write nv.o: No space left on device",
        "/bin/sh: 1: gcc-12: not found",
    ],
)
def test_the_first_error_of_a_build_log(line):
    log = f"cc -Werror=return-type -c nv_error.c\nnv.c:1: warning: unused\n  {line}\nmake: *** [nv.o] Error 1\n"
    assert dkms.first_error(f"{log}later.c:1:1: error: a consequence\n") == line


def test_a_clean_build_log_has_no_error():
    assert dkms.first_error("CC [M] nvidia/nv_error.o\nLD [M] nvidia.ko\n") == ""
