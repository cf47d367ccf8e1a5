"""Errors that have scrolled out of the kernel log, and what Slurm's health check makes of them."""

import argparse
import json
import shutil
import sys

import pytest

from plugins.module_utils.base import causes
from plugins.module_utils.base.host import Result
from plugins.module_utils.cli import slurm
from plugins.module_utils.system.kernels.probe import kernel_log
from tests.unit.health.log_lines import SWITCH_FATAL
from tests.unit.health.machine import BOOT, LOADING, examined, findings, stamped, xid

NOISE = "[UFW BLOCK] IN=eth0 OUT= SRC=192.0.2.1 DST=192.0.2.2 LEN=40 TOS=0x00 PREC=0x00 TTL=244 PROTO=TCP"
WRAPPED = Result(0, stamped(NOISE, NOISE, start=900))
FATAL = {"health.xid": xid(74), "health.off_the_bus": xid(79), "health.sxid": SWITCH_FATAL}
RECOVERY = "gpu_recovery_action"


class Cluster:
    """One node, whose state and reason follow what the health check tells Slurm."""

    def __init__(self, tree):
        self.tree, self.state, self.reason = tree, "IDLE", ""
        tree.put("/sys/module/nvidia/initstate", "live\n")
        tree.put(slurm.BOOT_ID, "aaaaaaaa-1\n")

    def reboot(self):
        self.tree.remove_tree("/run/gpunode")
        self.tree.put(slurm.BOOT_ID, "bbbbbbbb-2\n")

    def check(self, log, second=()):
        found = causes.arranged(list(findings(examined(self.tree, second, log)).values()))
        self.tree.answer("doctor --json", json.dumps({"findings": [vars(each) for each in found]}))
        self.tree.answer("show node", f"NodeName=n\n   State={self.state}\n   Reason={self.reason}\n")
        self.tree.answer(" update ", "")
        self.tree.calls.clear()
        parser = argparse.ArgumentParser()
        slurm.add_arguments(parser)
        slurm.run(self.tree, parser.parse_args(["--node=n", f"--scontrol={sys.executable}"]))
        for call in self.tree.calls:
            if " update " in call.line:
                self.state = "IDLE+DRAIN" if "State=DRAIN" in call.line else "IDLE"
                self.reason = call.line.partition(" Reason=")[2]
        return self.reason.split(": ")[1] if self.state != "IDLE" else ""


@pytest.fixture
def cluster(live):
    return Cluster(live)


def test_a_log_with_no_start_is_no_pass_and_no_failure(cluster):
    found = findings(examined(cluster.tree, log=WRAPPED))
    assert {found[name].status for name in FATAL} == {"skip"}
    assert not {each.status for each in found.values()} & {"warn", "fail"}
    assert cluster.check(WRAPPED) == "" and not cluster.tree.exists(kernel_log.REMEMBERED)


def test_a_log_that_reaches_back_to_the_driver_is_enough(live):
    assert findings(examined(live, log=Result(0, stamped(NOISE, LOADING))))["health.xid"].status == "pass"


@pytest.mark.parametrize("record", [None, "", "[]", '{"module_load": 0}'])
@pytest.mark.parametrize("name", FATAL)
def test_the_drain_outlasts_its_line_in_the_log_and_ends_with_a_reboot(cluster, name, record):
    assert cluster.check([FATAL[name]]) == name
    if record is not None:
        cluster.tree.put(kernel_log.REMEMBERED, record)
    assert cluster.check(WRAPPED) == cluster.check(WRAPPED) == name
    cluster.reboot()
    assert cluster.check(WRAPPED) == ""


def test_the_doctor_still_names_the_error(cluster):
    cluster.check([xid(74)])
    found = findings(examined(cluster.tree, log=WRAPPED))["health.xid"]
    assert found.status == "fail" and "Xid 74" in found.summary


def test_an_error_that_recurs_after_a_reboot_needs_another(cluster):
    cluster.check([xid(74)])
    cluster.reboot()
    cluster.check([xid(74)])
    cluster.tree.remove(kernel_log.REMEMBERED)
    assert cluster.check(WRAPPED) == "health.xid"


def test_a_drain_that_names_no_boot_is_kept_until_the_next(cluster):
    cluster.state, cluster.reason = "IDLE+DRAIN", "gpunode: health.xid: A GPU has an error that stops jobs: Xid 74."
    assert cluster.check(WRAPPED) == "health.xid"
    cluster.reboot()
    assert cluster.check(WRAPPED) == ""


def test_a_reset_gives_the_node_back(cluster):
    assert cluster.check([xid(74)], {RECOVERY: "Reset"}) == cluster.check(WRAPPED, {RECOVERY: "Reset"}) == "health.xid"
    assert cluster.check(WRAPPED, {RECOVERY: "None"}) == ""


def test_a_reload_of_the_driver_gives_the_node_back_for_good(cluster):
    cluster.check([xid(74)])
    assert cluster.check(Result(0, stamped(NOISE, LOADING))) == cluster.check(WRAPPED) == ""


def test_errors_are_forgotten_with_the_module_that_logged_them(cluster):
    cluster.check([xid(74)])
    modules = f"{cluster.tree.root}/sys/module"
    shutil.copytree(shutil.move(f"{modules}/nvidia", f"{modules}/former"), f"{modules}/nvidia")
    assert findings(examined(cluster.tree, log=WRAPPED))["health.xid"].status == "skip"


def test_an_error_ahead_of_any_amount_of_other_lines_is_found(live):
    live.answer("dmesg", BOOT + stamped(xid(79)) + stamped(NOISE) * 400_000)
    log = kernel_log.probe(live)
    assert ([each.code for each in log.events], log.whole) == ([79], True)


@pytest.mark.parametrize("searches", [True, False])
def test_the_journal_is_searched_beyond_its_last_lines(live, searches):
    early = (BOOT + stamped(xid(79))).replace("] ", "] n kernel: ")
    live.answer("dmesg", WRAPPED)
    live.answer("--grep", early if searches else Result(1, err="Compiled without pattern matching support"))
    live.answer("journalctl", stamped(f"n kernel: {NOISE}", start=500) * kernel_log.MAX_JOURNAL_LINES)
    log = kernel_log.probe(live)
    assert ([each.code for each in log.events], log.whole) == (([79], True) if searches else ([], False))
