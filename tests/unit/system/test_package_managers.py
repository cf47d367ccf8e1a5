"""Reading what apt and dnf print, and what they do after a failure."""

import pytest

from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.base.host import Host, Result
from plugins.module_utils.system.packages.apply import apt, dnf, manager
from plugins.module_utils.system.packages.transactions import Offer, Outcome


@pytest.mark.parametrize(
    ("place", "origin"),
    [
        ("http://h/debian trixie/non-free amd64 Packages", "http://h/debian trixie"),
        (
            "mirror+file:/etc/apt/m.list trixie-backports/main arm64 Packages",
            "mirror+file:/etc/apt/m.list trixie-backports",
        ),
        ("https://h/cuda/x86_64  Packages", "https://h/cuda/x86_64"),
        ("file:/srv/cuda ./ Packages", "file:/srv/cuda"),
        ("http://h/debian trixie/main Sources", None),
    ],
)
def test_where_an_apt_offer_comes_from(place, origin):
    found = apt.parse_offers(f"  libcuda1 |   550.1-2 | {place}\n")
    assert found == ([Offer("libcuda1", "550.1-2", origin)] if origin else [])


def test_what_apt_would_do():
    report = "Purg a [1]\nRemv b:i386 [1] [c:amd64 ]\nInst c [1] (3:2-1 NVIDIA [amd64]) []\n"
    report += "Inst d (4 x [all])\nConf d (4 x)\n"
    assert apt.parse_outcome(report) == Outcome({"c": "3:2-1", "d": "4"}, ("a", "b"))


def test_what_dnf_would_do():
    report = """Dependencies resolved.
 Package     Arch    Version   Repository  Size
Installing:
 kmod-nvidia-open-dkms-with-a-long-name
             noarch  3:580.1.2-1.el9  cuda  9 k
 new         x86_64  2-1       cuda  9 k
     replacing  old.x86_64 1-1
Downgrading:
 lib         x86_64  3:1-1     cuda  9 k
Removing dependent packages:
 app         x86_64  1-1       @cuda  9 k
Skipping packages with conflicts:
(add '--best --allowerasing' to command line to force their upgrade):
 skipped     x86_64  9-1       cuda  9 k

Transaction Summary
"""
    installs = {"kmod-nvidia-open-dkms-with-a-long-name": "3:580.1.2-1.el9", "new": "2-1", "lib": "3:1-1"}
    assert dnf.parse_outcome(report) == Outcome(installs, ("old", "app"))


def test_a_lock_that_is_never_released_is_reported_with_its_holder(image, monkeypatch):
    monkeypatch.setattr(manager, "LOCK_TIMEOUT", 0)
    image.answer("apt-get", Result(100, err="E: Could not get lock /x. It is held by process 4750 (unattended-upgr)"))
    with pytest.raises(NodeError, match=r"busy.*4750"):
        apt.Apt(image).refresh()


def test_what_a_killed_rpm_transaction_left():
    rows = ["9 nvidia-driver-cuda 580.1.1-1", "5 nvidia-driver-cuda 595.1.1-1", "5 libnvidia-ml 595.1.1-1"]
    rows += ["1 kernel 5.14.0-1", "2 kernel 5.14.0-2", "3 kmod-nvidia-open 580.1.1-1", "4 kmod-nvidia-open 580.1.1-2"]
    assert dnf.superseded("\n".join(rows)) == ["nvidia-driver-cuda-595.1.1-1"]


def test_a_package_that_dpkg_was_killed_in_is_unpacked_again_unless_it_was_going(image):
    image.answer("dpkg-query", "ii  a=1\niU  b=1\niHR c:amd64=1:2-3\nhFR d=4\npHR e=5\nrc  f=6\n")
    apt.Apt(image).finish(interrupted=True)
    assert image.calls[-1].line.endswith("--reinstall c:amd64=1:2-3 d=4")


def test_the_reason_why_dpkg_gave_up_is_kept():
    said = "dpkg: unrecoverable fatal error, aborting:\n unable to fill x: No space left on device\nE: Sub-process\n"
    assert "No space left on device" in manager.trouble(Result(100, "Reading database\n", said))


def test_a_hold_leaves_the_other_bytes_and_the_mode_of_dnf_conf(tmp_path):
    file, before = tmp_path / "etc/dnf/dnf.conf", "[main]\n# für den Proxy\n".encode("latin-1")
    file.parent.mkdir(parents=True)
    file.write_bytes(before)
    file.chmod(0o640)
    dnf.Dnf(Host(str(tmp_path))).hold(["nvidia-driver"], [])
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (before + b"excludepkgs=nvidia-driver\n", 0o640)
