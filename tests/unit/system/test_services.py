"""Live daemons, their owners, and what systemd says."""

import pytest

from plugins.module_utils.base import layout
from plugins.module_utils.concerns.persistenced import probe as persistenced
from plugins.module_utils.concerns.persistenced.state import Daemon
from plugins.module_utils.system.processes.probe import processes
from plugins.module_utils.system.systemd.probe import systemd
from plugins.module_utils.system.systemd.probe.unit_files import Units
from tests.unit.builders import DAEMON, LIB, STOCK, VENDOR

ID = "0123456789abcdef" * 4


@pytest.mark.parametrize(
    ("cgroup", "unit"),
    [
        (f"0::/system.slice/{VENDOR}", VENDOR),
        (f"4:memory:/system.slice/other.service\n1:name=systemd:/system.slice/{VENDOR}", VENDOR),
        (f"1:name=systemd:/system.slice/{VENDOR}\n0::/", VENDOR),
        ("0::/system.slice/system-gpu.slice/gpu@0.service/child", "gpu@0.service"),
        ("0::/user.slice/user-1000.slice/session-4.scope", "session-4.scope"),
        ("0::/system.slice/ecs.service", "ecs.service"),
        ("0::/", ""),
    ],
)
def test_a_daemons_unit_comes_from_its_cgroup(live, cgroup, unit):
    live.process(70, cgroup, (DAEMON, "--user", "gpu"))
    assert processes.daemons(live) == (Daemon(70, unit, ("--user", "gpu"), in_container=False),)


@pytest.mark.parametrize(
    ("cgroup", "nspid"),
    [
        (f"0::/system.slice/docker-{ID}.scope", ""),
        (f"1:name=systemd:/docker/{ID}", ""),
        (f"0::/kubepods.slice/kubepods-pod1.slice/cri-containerd-{ID}.scope", ""),
        (f"0::/kubepods/besteffort/pod1/{ID}", ""),
        (f"0::/machine.slice/libpod-{ID}.scope/container", ""),
        (f"0::/lxc.payload.guest/system.slice/{STOCK}", ""),
        ("0::/system.slice/sandbox.service", "7"),
    ],
)
def test_a_daemon_in_a_container_is_not_the_hosts(live, cgroup, nspid):
    live.process(70, cgroup, nspid=nspid)
    found = processes.persistenced(live)
    assert (len(found.daemons), found.host_daemons) == (1, ())


@pytest.mark.parametrize(
    ("comm", "argv"),
    [
        pytest.param("nvidia-persiste", ("/bin/sh", "/opt/nvidia-persistenced.sh"), id="wrapper"),
        pytest.param("nvidia-persiste", ("/bin/sh", "/etc/init.d/nvidia-persistenced", "start"), id="init script"),
        pytest.param("nvidia-persiste", (), id="zombie"),
        pytest.param("journalctl", ("journalctl", "-u", "nvidia-persistenced"), id="bystander"),
    ],
)
def test_lookalikes_are_not_daemons(live, comm, argv):
    live.process(70, "0::/", argv, comm)
    assert processes.daemons(live) == ()


@pytest.mark.parametrize(
    ("socket", "pid_file", "pid"),
    [(True, "1000\n", 1000), (False, "1000\n", None), (True, "5\n", None), (True, "", None)],
)
def test_the_reachable_daemon_has_the_socket_and_the_pid_file(live, socket, pid_file, pid):
    live.process(70, "0::/")
    live.process(1000, "0::/")
    live.put(layout.DAEMON_PID_FILE, pid_file)
    (live.socket if socket else live.put)(layout.DAEMON_SOCKET)
    assert getattr(processes.persistenced(live).reachable, "pid", None) == pid


def owners(host):
    return {each.unit: (each.how, each.enabled) for each in persistenced.probe(host, Units(host)).owners}


def test_the_deep_learning_ami_has_two_owners(image):
    image.service(STOCK, f"ExecStart={DAEMON}", LIB, enabled=False)
    image.service(VENDOR, f"ExecStart={DAEMON}")
    image.service("unused.service", f"ExecStart={DAEMON}", enabled=False)
    assert owners(image) == {STOCK: ("direct", False), VENDOR: ("direct", True)}


@pytest.mark.parametrize(("main_pid", "expected"), [(70, {"agent.service": ("process", True)}), (12, {})])
def test_an_opaque_unit_owns_the_daemon_only_as_its_main_process(live, main_pid, expected):
    live.service("agent.service", "ExecStart=/opt/agent")
    live.process(70, "0::/system.slice/agent.service")
    live.answer("systemctl show", f"MainPID={main_pid}\nId=agent.service\n")
    assert owners(live) == expected


def test_active_states(live):
    live.answer(
        "list-units",
        "a.service loaded active running A\n* b.service loaded failed failed B\nc.target loaded inactive dead C\n",
    )
    assert systemd.active_states(live) == {"a.service": "active", "b.service": "failed"}


@pytest.mark.parametrize(
    ("sees_gpu", "properties", "breaks"),
    [
        (True, "DevicePolicy=strict\nDeviceAllow=/dev/char/1:3 rwm", True),
        (True, "DevicePolicy=strict\nDeviceAllow=/dev/char/195:255 rw\nDeviceAllow=/dev/char/1:3 rwm", False),
        (True, "DevicePolicy=auto", False),
        (False, "DevicePolicy=strict\nDeviceAllow=/dev/char/1:3 rwm", False),
    ],
)
def test_which_containers_a_reload_would_break(live, sees_gpu, properties, breaks):
    scope = f"docker-{ID}.scope"
    live.process(70, f"0::/system.slice/{scope}", ("python",), "python")
    if sees_gpu:
        live.device("/proc/70/root/dev/nvidiactl", 195, 255)
    live.answer(scope, f"Id={scope}\n{properties}\n")
    assert systemd.probe(live, Units(live), []).reload_would_break == ((scope,) if breaks else ())
