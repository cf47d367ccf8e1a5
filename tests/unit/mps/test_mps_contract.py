"""The same talk with the tests' MPS daemon and with NVIDIA's, which needs no GPU until a client comes.

The real one is the installed one, or Debian's.
"""

import shutil
import tempfile

import pytest

from plugins.module_utils.base.host import Host
from plugins.module_utils.concerns.mps import catalog as mps
from plugins.module_utils.concerns.mps import probe, rules
from plugins.module_utils.concerns.mps.state import Limits, Mps, Session
from plugins.module_utils.system.gpus.catalog.daemons import MPS_CONTROL
from tests.lab import debian, suites
from tests.unit.mps.daemon import CONTROL, UUIDS
from tests.unit.real_smi import CAN_RUN


def real_control():
    if not shutil.which(MPS_CONTROL) and not CAN_RUN:
        pytest.skip("Debian's daemon needs x86-64 and apt-get")
    return shutil.which(MPS_CONTROL) or str(suites.program(debian.SUITE, mps.DEBIAN_PACKAGE, "non-free", CONTROL))


class Daemon:
    def __init__(self, host, control, directory):
        self.host, self.control, self.directory = host, control, directory

    def start(self):
        places = {mps.PIPE_VARIABLE: self.directory, "CUDA_MPS_LOG_DIRECTORY": self.directory}
        assert self.host.run([self.control, "-d"], 10, places).ok

    def tell(self, *lines):
        return probe.tell(self.host, self.control, self.directory, lines)

    def limits(self, exact):
        return probe.asked(self.host, Mps(self.control), Session(self.directory, tuple(UUIDS), {}, exact)).limits


@pytest.fixture(params=["stand-in", "real"])
def daemon(request, machine):
    with tempfile.TemporaryDirectory() as directory:  # a socket's path must be short
        real = request.param == "real"
        found = Daemon(Host(), real_control(), directory) if real else Daemon(machine.host, CONTROL, directory)
        yield found
        found.tell("quit")


def test_without_a_daemon_the_front_end_fails(daemon):
    answer = daemon.tell("get_server_list")
    assert (answer.rc, answer.out, answer.err) == (1, "", "Cannot find MPS control daemon process\n")


@pytest.mark.parametrize(
    ("lines", "answer"),
    [
        (["get_default_active_thread_percentage"], "100.0\n"),
        (["set_default_active_thread_percentage 33.3"], "33.3\n"),
        (["set_default_active_thread_percentage 101"], "100.0\n"),
        (["get_default_device_pinned_mem_limit 0", "get_server_list"], ""),
        (["set_default_device_pinned_mem_limit 1 512M", "get_default_device_pinned_mem_limit 1"], "512M\n"),
        (["set_default_device_pinned_mem_limit 3 143000M", "get_default_device_pinned_mem_limit 3"], "139G\n"),
        (["get_client_list 9"], "Server 9 not found\n"),
        (["set_active_thread_percentage 9 50"], "Server 9 not found\n"),
    ],
)
def test_answers_come_with_status_0(daemon, lines, answer):
    daemon.start()
    result = daemon.tell(*lines)
    assert (result.rc, result.out) == (0, answer)


def test_our_commands_give_the_limits_that_we_read_back(daemon):
    daemon.start()
    found = Limits()
    for wanted in (
        Limits(12.5, {UUIDS[0]: 10240, UUIDS[3]: 900}),
        Limits(12.5, {UUIDS[0]: 10240, UUIDS[2]: 1500}),
        Limits(),
    ):
        assert daemon.tell(*rules.commands(found, wanted, UUIDS, ())).ok
        found = daemon.limits(wanted.pinned_memory_mib)
        assert found == wanted
