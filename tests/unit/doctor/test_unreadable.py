"""What the doctor cannot read or do is a skip or a finding: never a pass, a false alarm or the end."""

import dataclasses
import errno
import os
import typing

import pytest

from plugins.module_utils.base import causes, host, stored
from plugins.module_utils.base.host import Host, Result
from plugins.module_utils.base.unreadable import DENIED, AccessTracker, Unreadable
from plugins.module_utils.concerns.modules.checks import devices
from plugins.module_utils.concerns.toolkit.cdi import probe as cdi
from plugins.module_utils.node_state import State
from plugins.module_utils.registry import probes
from plugins.module_utils.system import probe
from plugins.module_utils.system.gpus.probe import devices as devices_probe
from plugins.module_utils.system.probe import Context
from plugins.module_utils.workflows.doctor import diagnose, summary
from plugins.module_utils.workflows.doctor.probe import full_probe
from tests.unit import images
from tests.unit.builders import DAEMON, ETC, HEALTHY, KERNEL, LIB, NEW_KERNEL, STOCK, VENDOR, changed

INCOMPLETE = "health.incomplete"
PROBES = probes.probes(Context(None))
DOUBTS = [*probe.DOUBTS, *(row for each in PROBES for row in each.if_denied)]
GRUB = "/boot/grub/grub.cfg"


@pytest.fixture
def refuse(node, monkeypatch):
    """The tests may run as root, whom no mode keeps out."""

    def these(*paths, number=errno.EACCES):
        def guarded(file, *arguments, **options):
            if file in [node.root + each for each in paths]:
                raise OSError(number, os.strerror(number))
            return open(file, *arguments, **options)

        monkeypatch.setattr(host, "open", guarded, raising=False)

    return these


def findings(node, image=False):
    return {each.id: each for each in diagnose.diagnose(full_probe.read_state(node, image=image), image)}


def problems(found):
    return {name: each.status for name, each in found.items() if each.status in ("warn", "fail")}


def crash(*_):
    raise IndexError("no such thing")


def test_a_node_that_was_never_provisioned_is_quiet_and_costs_few_calls_of_nvidia_smi(node):
    found = findings(node)
    assert (problems(found), found[INCOMPLETE].status) == ({}, "pass")
    assert 1 <= sum("nvidia-smi" in call.line for call in node.calls) <= 3


@pytest.mark.parametrize("part", [each.name for each in PROBES])
def test_any_probe_may_crash(node, monkeypatch, part):
    healthy, whole = findings(node), full_probe._with_field

    def with_field(host, state, probe):
        return whole(host, state, dataclasses.replace(probe, read=crash) if probe.name == part else probe)

    monkeypatch.setattr(full_probe, "_with_field", with_field)
    state = full_probe.read_state(node)
    found = {each.id: each for each in diagnose.diagnose(state)}
    assert problems(found) == {INCOMPLETE: "warn"}
    (evidence,) = found[INCOMPLETE].evidence
    assert evidence.startswith(f"reading {part}: IndexError: no such thing (test_unreadable.py, line ")
    assert list(found) == list(healthy)
    assert "pass" in {each.status for each in found.values()}
    assert "not installed" not in " ".join(summary.describe(state, list(found.values()), None))


def test_a_crashed_probe_skips_the_checks_that_need_it_and_no_others(node, monkeypatch):
    monkeypatch.setattr(devices_probe, "probe", crash)
    node.service(VENDOR, f"ExecStart={DAEMON}")
    found = findings(node)
    assert [found[each].status for each in ("devices.stale", "driver.not_loaded")] == ["skip", "pass"]
    assert causes.leading(list(found.values()))[0].id == "persistenced.two_owners"


def test_a_check_may_crash(node, monkeypatch):
    monkeypatch.setattr(devices, "Outcome", crash)
    found = findings(node)
    assert (problems(found), found["devices.stale"].status) == ({INCOMPLETE: "warn"}, "skip")
    assert any(line.startswith("checking devices.stale: IndexError") for line in found[INCOMPLETE].evidence)


def test_an_image_that_was_not_read_whole_fails_the_run(node, monkeypatch):
    monkeypatch.setattr(cdi, "probe", crash)
    for image in (True, False):
        state = full_probe.read_state(node, image=image)
        assert [each.id for each in diagnose.blocking(state, image, False)] == ([INCOMPLETE] if image else [])


def test_a_file_that_a_bad_disk_withholds_is_named(node, refuse):
    refuse("/var/lib/dpkg/status", number=errno.EIO)
    found = findings(node)
    assert (problems(found), found["driver.unfinished_packages"].status) == ({INCOMPLETE: "warn"}, "skip")
    assert found[INCOMPLETE].evidence == ["/var/lib/dpkg/status: Input/output error"]


def test_a_systemd_that_does_not_answer_clears_no_unit(node):
    node.answer("systemctl list-units", Result(-9, err="no answer within 30 s", timed_out=True))
    found = findings(node)
    assert (problems(found), found["boot.failed_unit"].status) == ({INCOMPLETE: "warn"}, "skip")


@pytest.mark.parametrize(
    ("path", "name"),
    [
        (f"{LIB}/{STOCK}", "persistenced.two_owners"),
        (f"{images.MODULES}/modules.dep", "driver.no_boot_module"),
        (f"{images.MODULES}/updates/nvidia-uvm.ko", "driver.bad_module"),
        ("/etc/modprobe.d/nouveau.conf", "driver.blocked"),
        (images.INITRD, "boot.initramfs"),
        (GRUB, "image.no_kernel"),
        ("/proc/700/comm", "persistenced.not_running"),
    ],
)
def test_what_only_root_may_read_is_skipped(node, refuse, path, name):
    assert findings(node)[name].status == "pass"
    refuse(path)
    found = findings(node)
    assert (problems(found), found[name].status) == ({}, "skip")


def test_a_hidden_boot_menu_matters_only_with_two_kernels(node, refuse):
    refuse(GRUB)
    assert findings(node)["driver.no_boot_module"].status == "pass"
    node.kernel(NEW_KERNEL)  # the newest, but not the default
    state = full_probe.read_state(node)
    found = {each.id: each for each in diagnose.diagnose(state)}
    assert (problems(found), found["driver.no_boot_module"].evidence) == ({}, [f"{GRUB}: Permission denied"])
    text = summary.describe(state, list(found.values()), summary.reboot_reasons(state, False))
    assert "Reboot:       not known" in text
    assert "run as root" in text[-1]


def test_a_fault_in_plain_sight_stands_whatever_else_is_hidden(node, refuse):
    node.service(VENDOR, f"ExecStart={DAEMON}")
    node.service("proxy.service", "Environment=A=b")
    node.kernel(NEW_KERNEL)
    node.remove("/sys/module/nvidia/initstate")
    node.remove(f"/lib/modules/{KERNEL}/updates/nvidia.ko")
    refuse(GRUB, f"{ETC}/proxy.service")
    assert problems(findings(node)) == {"persistenced.two_owners": "fail", "driver.not_loaded": "fail"}


def test_hidden_processes_are_not_taken_for_absent_ones(node):
    node.remove_tree("/proc/700")
    assert problems(findings(node)) == {"persistenced.not_running": "warn"}
    node.put("/proc/self/status")  # and no process 1, as with hidepid=2
    assert problems(findings(node)) == {}


@pytest.mark.parametrize(("user", "noted"), [(1000, ["sh"]), (0, [])])
def test_a_command_that_refuses_a_user_is_noted(monkeypatch, user, noted):
    monkeypatch.setattr(os, "geteuid", lambda: user)
    here = Host()
    here.run(["sh", "-c", "echo Failed to initialize NVML: Insufficient Permissions; exit 4"])
    here.run(["echo", "Permission denied"])
    assert list(here.unread) == noted


@pytest.mark.parametrize("name", sorted({name for *_, fields in DOUBTS for name in fields}))
def test_a_field_in_doubt_exists(name):
    kind = State
    for field in name.split("."):
        assert field in kind.__annotations__
        kind = stored._kind(kind.__module__, kind.__annotations__[field])
        kind = next((each for each in typing.get_args(kind) if dataclasses.is_dataclass(each)), kind)


def test_a_watched_state_equals_the_plain_one_and_sees_into_lists():
    gap = Unreadable(DENIED, "", ("smi.gpus.name",))
    tracker = AccessTracker(HEALTHY, [gap])
    assert (tracker.state.smi.gpus[0].minor, tracker.met()) == (0, [])
    assert (tracker.state.smi.gpus[0].name, tracker.met()) == ("Tesla T4", [gap])
    assert tracker.state == changed(tracker.state, live=True) == stored.with_texts(tracker.state, str) == HEALTHY
