"""Two runs on one node: modules take turns, and a boot step may write the file that a module writes."""

import errno
import os
import signal
import stat
import subprocess
import sys
import threading
from types import SimpleNamespace

import pytest

from plugins.module_utils import ansible_front
from plugins.module_utils.base import lock
from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.base.host import UNFINISHED_NODE, Host
from plugins.module_utils.system.gpus.probe import hardware
from tests.unit.builders import CHECKOUT

PREAMBLE = "import os, sys; from plugins.module_utils.base import host, lock; node = host.Host(sys.argv[1])\n"
HOLD = "with lock.held(node, 'node_driver'): print(flush=True); input()"
STOP_AT = "os.{} = lambda *given, real=os.{}: (print(flush=True), input(), real(*given))\n"


@pytest.fixture
def host(tmp_path):
    (tmp_path / "run").mkdir()
    return Host(str(tmp_path))


@pytest.fixture
def other(host):
    """Starts a process on the same node, which goes as far as its first line of output, and on after `communicate`."""
    started = []

    def start(script):
        argv = [sys.executable, "-c", PREAMBLE + script, host.root]
        started.append(subprocess.Popen(argv, cwd=CHECKOUT, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        assert started[-1].stdout.readline()
        return started[-1]

    yield start
    for each in started:
        each.kill()
        each.wait()


def writer(stop_at, path="/etc/file"):
    return STOP_AT.format(stop_at, stop_at) + f"node.write({path!r}, b'theirs')"


def test_a_writer_does_not_put_anothers_unfinished_file_in_place(host, other):
    first, second = other(writer("replace")), other(writer("fchmod"))
    first.communicate(b"\n")
    assert stat.S_IMODE(host.stat("/etc/file").st_mode) == 0o644
    second.communicate(b"\n")
    assert (first.returncode, second.returncode, host.names("/etc")) == (0, 0, ["file"])


def test_what_a_killed_writer_staged_goes_with_the_next_write_there(host, other):
    killed = other(writer("replace", "/etc/file.20260101T000000.gpunode-backup"))
    killed.kill()
    killed.wait()
    assert len(host.names("/etc")) == 1
    host.write("/etc/file", b"ours")
    assert host.names("/etc") == ["file"]


def test_a_full_disk_is_named_with_its_file_and_keeps_nothing_of_it(host, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    host.write("/etc/file", b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space left on device: '/etc/file'"):
        host.write("/etc/file", b"new")
    assert (host.names("/etc"), host.read("/etc/file")) == (["file"], "old")


def test_a_directory_has_its_mode_from_the_start(host, other):
    made = "os.mkdir = lambda *given, real=os.mkdir: (real(*given), print(flush=True), input())\n"
    other(f"os.umask(0o077); {made}node.make_directory('/etc')").kill()
    assert stat.S_IMODE(host.stat("/etc").st_mode) == 0o755


def test_the_wait_is_bounded_and_names_the_holder(host, other):
    holder = other(HOLD)
    named = rf"node_driver \(process {holder.pid}, since \d\d:\d\d:\d\d\)"
    with pytest.raises(NodeError, match=named), lock.held(host, "node_files", timeout=0):
        pytest.fail("both hold the lock")


@pytest.mark.parametrize("killed", [False, True])
def test_the_lock_passes_on_and_leaves_nothing(host, other, killed):
    holder = other(HOLD)
    threading.Timer(0.1, *((holder.kill,) if killed else (holder.communicate, [b"\n"]))).start()
    with lock.held(host, "node_files", timeout=60):
        assert holder.wait(60) == -signal.SIGKILL * killed
        with pytest.raises(NodeError, match="node_files"), lock.held(host, "a third", timeout=0):
            pytest.fail("both hold the lock")
    assert host.names("/run") == []


def test_a_daemon_that_a_killed_holder_started_does_not_keep_the_lock(host, other):
    holder = other(
        HOLD.replace("print(", "os.system('exec 9<&0; cat <&9 &'); print(").replace("input()", "os._exit(1)")
    )
    holder.wait()
    with lock.held(host, "node_files", timeout=0):
        assert "node_files" in host.read(lock.PATH)


@pytest.mark.parametrize(("check_mode", "reads_only"), [(False, False), (True, False), (False, True)])
def test_only_a_module_that_may_change_the_node_takes_the_lock(host, monkeypatch, check_mode, reads_only):
    monkeypatch.setattr(ansible_front, "Host", lambda: host)
    said = {}
    module = SimpleNamespace(_name="node_files", params={}, check_mode=check_mode, exit_json=said.update)
    ansible_front.answer(module, lambda node, _module: {"holder": node.read(lock.PATH)}, reads_only)
    assert ("node_files" in said["holder"]) == (not check_mode and not reads_only)


@pytest.mark.parametrize(("mode", "status"), [(UNFINISHED_NODE, "missing"), (0o600, "ok"), (0, "ok")])
def test_a_device_node_that_a_killed_run_did_not_finish_is_told_from_one_that_was_closed(node, mode, status):
    node.device("/dev/nvidia-uvm", 508, 0, mode)
    assert {each.path: each.status for each in hardware.gather_facts(node).devices}["/dev/nvidia-uvm"] == status
