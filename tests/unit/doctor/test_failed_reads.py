"""A command that failed, or a file that could not be read, is never taken for an empty answer."""

import errno
import subprocess
from unittest import mock

import pytest

from plugins.module_utils.base import records
from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.base.host import Result
from plugins.module_utils.concerns.dcgm import apply as dcgm
from plugins.module_utils.concerns.dcgm.catalog import CORE
from plugins.module_utils.concerns.driver.apply import proprietary_modules
from plugins.module_utils.concerns.gres import apply as gres
from plugins.module_utils.concerns.seal.apply import seal_image
from plugins.module_utils.concerns.seal.state import Seal
from plugins.module_utils.concerns.toolkit.engines.apply import forecast
from plugins.module_utils.concerns.toolkit.engines.change import Change, Job
from plugins.module_utils.concerns.toolkit.engines.probe import reading
from plugins.module_utils.registry import probes
from plugins.module_utils.system.gpus.apply import reset
from plugins.module_utils.system.gpus.catalog.daemons import DCGM_UNIT
from plugins.module_utils.system.gpus.probe import devices
from plugins.module_utils.system.kernels.probe import modinfo
from plugins.module_utils.system.packages.state import Package
from plugins.module_utils.system.packages.transactions import Outcome
from plugins.module_utils.system.steps.apply import files, perform
from plugins.module_utils.system.systemd.probe import systemd
from plugins.module_utils.workflows.doctor import diagnose
from plugins.module_utils.workflows.doctor.probe import full_probe
from tests.unit import images
from tests.unit.builders import HEALTHY, KERNEL, VERSION, changed
from tests.unit.cli.test_bootstrap_variables import FUNCTIONS
from tests.unit.plantings import answer, packages, unattended
from tests.unit.seal import test_seal

# As Host.run has it.
TIMED_OUT = Result(-9, err="no answer within 30 s", timed_out=True)


def break_disk_under(host, *paths):
    """These files are there, and reading them gives EIO."""
    read = host.read_bytes

    def read_bytes(path, *limit):
        if path not in paths:
            return read(path, *limit)
        host.unread[path] = OSError(errno.EIO, "Input/output error")
        return None

    host.read_bytes = read_bytes


def finding(node, name):
    return next(each for each in diagnose.diagnose(full_probe.read_state(node, cuda=False)) if each.id == name)


@pytest.fixture
def with_systemctl(node):
    node.put("/usr/bin/systemctl")
    return node


@pytest.mark.parametrize("verb", ["show", "list-jobs", "list-units"])
def test_no_plan_is_made_while_systemd_does_not_answer(with_systemctl, verb):
    answer(f"systemctl {verb}", TIMED_OUT)(with_systemctl)
    with pytest.raises(NodeError, match="no answer within"):
        probes.everything(with_systemctl)
    assert finding(with_systemctl, "boot.failed_unit").status == "skip"
    answer(f"systemctl {verb}", "")(with_systemctl)
    assert probes.everything(with_systemctl).systemd.running


def test_a_template_is_not_asked_about_since_systemctl_refuses_its_name(with_systemctl):
    systemd.show(with_systemctl, ["a@.service", "a@0.service"], "ActiveState")
    assert with_systemctl.calls[-1].line.endswith("-- a@0.service")


def test_no_gpu_is_reset_as_if_no_daemon_ran(with_systemctl):
    answer("systemctl list-units", TIMED_OUT)(with_systemctl)
    with pytest.raises(NodeError, match="no answer within"):
        reset.running_daemons(with_systemctl)


@pytest.mark.parametrize("question", ["InvocationID", "RequiredBy"])
def test_no_engine_is_restarted_as_if_it_were_idle(live, question):
    live.put("/usr/bin/systemctl")
    live.service("crio.service", "ExecStart=/usr/bin/crio")
    live.answer(question, "ActiveState=active\nInvocationID=1f\n")
    live.answer("systemctl show", "ActiveState=active\nInvocationID=1f\n")
    engine, job = reading.engine_now(live, "crio")[0], Job(Change(), {}, behind=True)
    assert forecast(live, engine, job).restarted
    live.answer(question, TIMED_OUT)
    with pytest.raises(NodeError, match="no answer within"):
        forecast(live, engine, job)


def test_dcgm_is_not_removed_from_under_a_daemon_that_did_not_stop(live, monkeypatch):
    state = changed(HEALTHY, platform={"packages": {CORE: Package("1")}}, systemd={"active": {DCGM_UNIT: "active"}})
    held = mock.Mock(**{"settle.return_value": state, "manager.simulate.return_value": Outcome()})
    monkeypatch.setattr(dcgm, "Packages", lambda *_: held)
    live.answer("systemctl stop", TIMED_OUT)
    with pytest.raises(NodeError, match=f"{DCGM_UNIT} did not stop.*no answer within"):
        dcgm.remove(live, state)
    held.remove.assert_not_called()


def test_a_job_that_cannot_be_asked_about_is_still_awaited(with_systemctl):
    assert perform.await_jobs(with_systemctl, ["a.service"], 0)
    answer("systemctl list-jobs", TIMED_OUT)(with_systemctl)
    assert not perform.await_jobs(with_systemctl, ["a.service"], 0)


def test_a_hung_driver_does_not_hide_that_the_gpus_nodes_are_missing(node):
    node.remove("/dev/nvidia3")
    del node._special["/dev/nvidia3"]
    answer("/information", TIMED_OUT)(node)
    found = devices.probe(node, HEALTHY.driver, False)
    assert [each.path for each in found if each.status == "missing" and each.essential] == ["/dev/nvidia3"]


def test_a_module_is_not_called_damaged_because_modinfo_hung(tmp_path):
    image = images.baked(tmp_path)
    image.answer("modinfo", TIMED_OUT)
    assert modinfo.describe(image, f"{images.MODULES}/updates/nvidia.ko") is None


def test_unattended_upgrades_are_not_called_off_because_apt_config_failed(node):
    packages(libcuda1=f"{VERSION}-1")(node)
    unattended()(node)
    assert finding(node, "driver.unheld").status == "warn"
    # apt 2.6.2, for a line without its semicolon.
    answer("apt-config", Result(100, err="E: Syntax error /etc/apt/apt.conf.d/99a:2: Extra junk at end of file"))(node)
    assert finding(node, "driver.unheld").status == "skip"


def test_a_pin_that_cannot_be_read_may_hold_the_driver(node):
    packages(libcuda1=f"{VERSION}-1")(node)
    unattended()(node)
    node.put("/etc/apt/preferences.d/driver")
    break_disk_under(node, "/etc/apt/preferences.d/driver")
    assert finding(node, "driver.unheld").status == "skip"


def test_an_unreadable_file_is_not_remembered_as_absent_and_then_deleted(image):
    image.put("/etc/a", "kept")
    break_disk_under(image, "/etc/a")
    with pytest.raises(NodeError, match="/etc/a cannot be read"):
        files.Undo(image).remember("/etc/a")


def test_an_unreadable_file_is_not_replaced_without_its_backup(image):
    image.put("/etc/a", "kept")
    break_disk_under(image, "/etc/a")
    with pytest.raises(NodeError, match="Input/output error"):
        files.back_up(image, "/etc/a")
    assert files.back_up(image, "/etc/none") == ""


def test_a_gres_conf_that_cannot_be_read_is_not_taken_for_none(live):
    live.put("/etc/slurm/gres.conf", "Name=gpu File=/dev/nvidia0\n")
    break_disk_under(live, "/etc/slurm/gres.conf")
    with pytest.raises(NodeError, match="cannot be read"):
        gres.release(live, "")


def test_an_unreadable_record_is_not_an_empty_one(image):
    image.put("/var/lib/a.json", "{}")
    break_disk_under(image, "/var/lib/a.json")
    with pytest.raises(NodeError, match="cannot be read"), records.opened(image, "/var/lib/a.json", ""):
        pass


def test_a_module_that_cannot_be_read_whole_is_not_installed(tmp_path, monkeypatch):
    image = images.baked(tmp_path)
    for name in ("nvidia", "nvidia-uvm"):
        built = f"/var/lib/dkms/{proprietary_modules.DKMS_NAME}/{VERSION}/{KERNEL}/x86_64/module/{name}.ko"
        image.put(built, images.module(license="NVIDIA"))
    monkeypatch.setattr(proprietary_modules, "MAX_MODULE", 10)
    with pytest.raises(NodeError, match="larger than"):
        proprietary_modules.provide(image, VERSION, KERNEL)


@pytest.fixture
def builder(live):
    test_seal.used(live)
    live.put("/proc/self/status", "PPid:\t50\n")
    return live


@pytest.mark.parametrize("command", ["journalctl --boot", "systemctl stop", "journalctl --relinquish-var"])
def test_a_seal_does_not_pass_when_a_command_that_it_needs_hung(builder, command):
    before = test_seal.contents(builder)
    builder.answer(command, TIMED_OUT)
    with pytest.raises(NodeError, match="no answer within"):
        seal_image(builder, Seal(), False, probes.everything)
    assert test_seal.contents(builder) == before


def test_a_seal_does_not_pass_over_keys_that_it_cannot_read(builder):
    break_disk_under(builder, test_seal.KEYS)
    with pytest.raises(NodeError, match="authorized_keys cannot be read"):
        seal_image(builder, Seal(), False, probes.everything)


@pytest.mark.parametrize(("status", "outcome"), [(1, "ready"), (2, "ready"), (3, "failed"), (137, "failed")])
def test_the_bootstrap_does_not_take_a_doctor_that_crashed_for_no_reboot_due(status, outcome):
    programs = f"play() {{ :; }}; gpunode() {{ [[ $1 = wait ]] || return {status}; }}"
    script = f"{FUNCTIONS}\n{programs}\ntrap 'echo $outcome' EXIT; provision"
    done = subprocess.run(["bash", "-c", script], capture_output=True, text=True, timeout=60, check=False)
    assert done.stdout.strip() == outcome, done.stderr
