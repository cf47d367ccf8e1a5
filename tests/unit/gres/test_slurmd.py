"""Whether the running slurmd has read the present gres.conf."""

import json
import os
import time
from dataclasses import asdict

import pytest

from plugins.module_utils.base.unreadable import UNRECORDED, Unreadable
from plugins.module_utils.concerns.gres import apply, catalog
from plugins.module_utils.concerns.gres.config import GresConfig
from plugins.module_utils.workflows.doctor import diagnose
from plugins.module_utils.workflows.doctor.probe import full_probe
from tests.unit.builders import HEALTHY, changed

PATH, LINE, PID = "/etc/slurm/gres.conf", "Name=gpu File=/dev/nvidia0\n", 900


def start(node, ago, options="--systemd", invocation="first", uid=0, nspid=""):
    """A slurmd that started so many seconds ago. With no invocation, it runs outside its unit."""
    node.process(PID, "0::/system.slice/slurmd.service", ["/usr/sbin/slurmd", *options.split()], "slurmd")
    ticks = int((time.clock_gettime(time.CLOCK_BOOTTIME) - ago) * os.sysconf("SC_CLK_TCK"))
    node.put(f"/proc/{PID}/stat", f"{PID} (slurmd) S 1 9 9 0 -1 4194560 1 0 0 0 0 0 0 0 20 0 7 0 {ticks} 1 1\n")
    node.put(f"/proc/{PID}/status", f"Uid:\t{uid}\t{uid}\t{uid}\t{uid}\nNSpid:\t{PID}\t{nspid}\n")
    node._answers = {"-- slurmd": None, **node._answers}
    shown = f"ActiveState=active\nMainPID={PID}\nInvocationID={invocation}\n"
    node.answer("-- slurmd", shown if invocation else "ActiveState=inactive\nMainPID=0\nInvocationID=\n")


def write(node, ago, path=PATH, text=LINE):
    node.put(path, text)
    for each in (path, os.path.dirname(path)):
        os.utime(node.root + each, (time.time() - ago,) * 2)


def of_state(state):
    return next(each for each in diagnose.diagnose(state) if each.id == "gres.restart_due")


def finding(node):
    return of_state(full_probe.read_state(node, cuda=False))


@pytest.mark.parametrize("invocation", ["first", ""])
def test_a_change_by_hand_is_due_until_there_is_a_new_slurmd(node, invocation):
    write(node, 20)
    assert finding(node).status == "skip"
    start(node, 30, invocation=invocation)
    found = finding(node)
    assert (found.status, found.evidence) == ("warn", [f"{PATH} was written after process {PID} started"])
    start(node, 10, invocation=invocation)
    assert finding(node).status == "pass"


@pytest.mark.parametrize("other", [{"uid": 1000}, {"nspid": "1"}])
def test_a_users_or_a_containers_slurmd_is_not_the_nodes(node, other):
    write(node, 20)
    start(node, 30, invocation="", **other)
    assert finding(node).status == "skip"


def test_an_included_file_counts_and_the_cache_of_a_configless_slurmd_does_not(node):
    local = "/etc/slurm-local/gpus.conf"
    start(node, 30)
    write(node, 29, "/run/slurm/conf/gres.conf", f"Include {local}\n")
    write(node, 20)
    write(node, 40, local)
    assert finding(node).status == "pass"
    write(node, 20, local)
    assert finding(node).evidence == [f"{local} was written after process {PID} started"]


def test_an_old_file_counts_when_it_is_moved_into_place_and_not_when_its_mode_changes(node):
    start(node, 30)
    write(node, 40, f"{PATH}.new")
    write(node, 40)
    node.chmod(PATH, 0o640)
    assert finding(node).status == "pass"
    os.rename(f"{node.root}{PATH}.new", node.root + PATH)
    assert finding(node).status == "warn"


def test_a_time_in_the_future_is_no_change(node):
    start(node, 30)
    write(node, -3600)
    assert finding(node).status == "pass"


def test_the_roles_file_counts_by_its_content(node):
    node.put("/etc/gpunode/gres.json", json.dumps({"schema": 1, **asdict(GresConfig())}))
    apply.write(node, GresConfig())
    start(node, 30)
    write(node, 20, text=node.read(PATH))
    apply.write(node, GresConfig())
    assert finding(node).status == "pass"
    apply.write(node, GresConfig(mps=100))
    assert finding(node).status == "warn"
    start(node, 0)  # `scontrol reconfigure` keeps the unit's invocation
    assert (node.read(catalog.RESTART_DUE), finding(node).status) == ("first", "pass")
    start(node, 30, invocation="second")
    write(node, 20, text=node.read(PATH) + LINE)
    assert finding(node).status == "warn"


def test_a_file_that_the_role_removed_counts(node):
    apply.write(node, GresConfig())
    start(node, 30)
    apply.release(node, "")
    assert finding(node).status == "warn"


@pytest.mark.parametrize(
    ("release", "options", "environment", "status"),
    [
        ("22.05.8", "-D -s", "", "skip"),
        ("23.02.7", "", "", "skip"),
        ("23.11.4", "", "SLURMD_RECONF=1\0", "warn"),
        ("24.11.5", "-Dvv", "", "warn"),
        ("24.11.5", "-Dvv", "A=b\0SLURMD_RECONF=1\0", "skip"),
        ("24.11.5", "-D --systemd", "SLURMD_RECONF=1\0", "warn"),
        ("", "-D", "", "skip"),
    ],
)
def test_a_slurmd_that_may_have_read_the_file_in_the_same_process_is_not_blamed(
    node, release, options, environment, status
):
    write(node, 20)
    start(node, 30, options)
    node.put(f"/proc/{PID}/environ", environment)
    node.answer("slurmd -V", f"slurm-wlm {release}\n")
    assert finding(node).status == status


def test_a_bundle_without_the_field_is_skipped():
    assert of_state(changed(HEALTHY, gaps=(Unreadable(UNRECORDED, "", ("slurmd",)),))).status == "skip"
