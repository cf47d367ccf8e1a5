"""Files under a root, and commands with time-outs."""

import os
import signal
import stat
import tempfile
import threading
import time

import pytest

from plugins.module_utils.base.host import Host, Result


@pytest.fixture
def host(tmp_path):
    (tmp_path / "root/etc").mkdir(parents=True)
    (tmp_path / "root/inside").write_text("inside")
    (tmp_path / "outside").write_text("outside")
    return Host(str(tmp_path / "root"))


@pytest.mark.parametrize("target", ["/inside", "../inside", "../../../inside", "/etc/../../inside"])
def test_links_are_followed_as_the_machine_itself_would(host, target):
    os.symlink(target, f"{host.root}/etc/link")
    assert host.read("/etc/link") == "inside"


@pytest.mark.parametrize("target", ["../../outside", "{parent}/outside"])
def test_a_link_cannot_leave_the_root(host, tmp_path, target):
    os.symlink(target.format(parent=tmp_path), f"{host.root}/etc/link")
    assert host.read_bytes("/etc/link") is None


def test_a_write_through_a_linked_directory_stays_in_the_root(host, tmp_path):
    os.symlink("../..", f"{host.root}/etc/up")
    host.write("/etc/up/outside", b"new")
    assert (tmp_path / "outside").read_text() == "outside"
    assert host.read("/outside") == "new"


def test_a_link_loop_is_a_missing_file(host):
    os.symlink("b", f"{host.root}/a")
    os.symlink("/a", f"{host.root}/b")
    assert (host.exists("/a"), host.read("/a"), host.names("/a"), host.readlink("/a/x")) == (False, "", [], "")


def test_a_pipe_is_not_read(host):
    os.mkfifo(f"{host.root}/pipe")
    assert host.read_bytes("/pipe") is None


def test_text_loses_its_bom_and_survives_bad_bytes(host):
    host.write("/text", b"\xef\xbb\xbfa\xffb")
    assert host.read("/text") == "a\ufffdb"


def test_written_modes_do_not_depend_on_the_umask(host):
    umask = os.umask(0o077)
    try:
        host.write("/new/directory/file", b"x", 0o640)
    finally:
        os.umask(umask)
    assert [stat.S_IMODE(host.stat(path).st_mode) for path in ("/new", "/new/directory/file")] == [0o755, 0o640]


def test_a_write_clears_what_a_killed_one_left(host):
    host.write("/etc/.file.gpunode-new", b"half")
    host.write("/etc/file", b"whole")
    assert host.names("/etc") == ["file"]


def test_a_command_gives_its_status_and_output_in_the_c_locale(host):
    result = host.run(["sh", "-c", 'echo "$LC_ALL $EXTRA"; echo trouble >&2; exit 3'], env={"EXTRA": "given"})
    assert result == Result(3, "C given\n", "trouble\n")


def test_a_hanging_command_times_out_even_if_it_ignores_sigterm(host):
    result = host.run(["sh", "-c", "trap '' TERM; sleep 20 & wait"], timeout=0.1)
    assert result.timed_out
    assert not result.ok


@pytest.mark.skipif(not hasattr(os, "memfd_create"), reason="this Python keeps a command's output on disk")
def test_a_command_needs_no_room_on_any_disk(host, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", f"{host.root}/absent")
    assert host.run(["echo", "fine"]) == Result(0, "fine\n")


def test_what_a_command_said_before_it_hung_is_kept_apart(host, monkeypatch):
    def until_it_has_spoken(thread, timeout):
        while thread.is_alive() and not host.exists("/spoken"):
            time.sleep(0.01)

    monkeypatch.setattr(threading.Thread, "join", until_it_has_spoken)
    result = host.run(["sh", "-c", 'echo half; : >"$0/spoken"; sleep 20', host.root])
    assert (result.timed_out, result.out, result.so_far) == (True, "", "half\n")


def test_an_interrupt_ends_the_command_too(host, monkeypatch):
    started = []

    def interrupted(thread, timeout):
        started.append(thread._target.__self__)
        raise KeyboardInterrupt

    monkeypatch.setattr(threading.Thread, "join", interrupted)
    with pytest.raises(KeyboardInterrupt):
        host.run(["sleep", "5"])
    assert started[0].wait() == -signal.SIGKILL


def test_a_missing_program_is_a_result_that_names_it(host):
    result = host.run([f"{host.root}/absent"])
    assert result.rc == 127
    assert "absent" in result.complaint


@pytest.mark.parametrize(
    ("result", "expected"), [(Result(9), "exit status 9"), (Result(1, "1\n2\n\n3\n", " 4\n5\n"), "2 3 4 5")]
)
def test_a_complaint_is_the_end_of_the_output(result, expected):
    assert result.complaint == expected


def test_a_kernel_setting_is_read_although_it_refuses_large_reads():
    assert Host().read("/proc/sys/kernel/osrelease").strip() == os.uname().release
