"""A finding or a run's error about a failed unit or module passes on the line that says why."""

import json
import os

import pytest

from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.base.host import Result
from plugins.module_utils.base.log_lines import error_line
from plugins.module_utils.cli import bundle
from plugins.module_utils.concerns.fabric import checks as fabric
from plugins.module_utils.concerns.toolkit.checks import cdi
from plugins.module_utils.system.gpus import reset_fixes
from plugins.module_utils.system.steps.apply.perform import perform
from plugins.module_utils.system.steps.steps import Run, systemctl
from plugins.module_utils.system.systemd.catalog import advice_on
from plugins.module_utils.system.systemd.probe import journal
from plugins.module_utils.system.systemd.state import UnitLog
from plugins.module_utils.workflows.doctor import diagnose
from plugins.module_utils.workflows.doctor.probe import full_probe
from tests.unit import failure_logs as logs
from tests.unit.builders import HEALTHY, STOCK, VERSION, changed
from tests.unit.fabrics import H100, unit
from tests.unit.failure_logs import DCGM, MANAGER, failed_start
from tests.unit.plantings import HEADERS, NO_DAEMON, NOT_BUILT, NOT_LOADED, answer, failed, remove

IMEX = "nvidia-imex.service"
# The kernel's messages: open-gpu-kernel-modules (kernel-open/nvidia), and Linux 6.8 (kernel/params.c, kernel/module,
# arch/x86/kernel/module.c).
LOAD_STARTS = "nvidia-nvlink: Nvlink Core is being initialized, major device number 239"
LOADED = f"NVRM: loading NVIDIA UNIX x86_64 Kernel Module  {VERSION}"
# mattshma/bigdata#133.
NOT_PROBED = (
    LOAD_STARTS,
    "NVRM: The NVIDIA probe routine was not called for 3 device(s).",
    "NVRM: This can occur when a driver such as: ",
    "NVRM: nouveau, rivafb, nvidiafb or rivatv ",
    "nvidia-nvlink: Unregistered the Nvlink Core, major device number 239",
)
TAINT = "nvidia: module verification failed: signature and/or required key missing - tainting kernel"


def diagnosed(node):
    return {each.id: each for each in diagnose.diagnose(full_probe.read_state(node))}


def kernel_says(node, *lines):
    answer("dmesg", "[    0.000000] Linux version\n" + "".join(f"[    5.000000] {each}\n" for each in lines))(node)


def text(finding):
    return "\n".join([*finding.evidence, finding.fix])


def test_a_healthy_nodes_journal_is_not_read(node):
    diagnosed(node)
    assert [call.line for call in node.calls if "journalctl" in call.line and "--output=cat" in call.line] == []


@pytest.mark.parametrize("name", ["persistenced.not_running", "boot.failed_unit"])
def test_a_daemon_that_needs_root(node, name):
    NO_DAEMON(node)
    failed(STOCK, logs.GH200)(node)
    found = diagnosed(node)[name]
    assert f"{STOCK} said: NUMA: Failed to open /sys/devices/system/memory/auto_online_blocks" in text(found)
    assert found.fix.startswith("nvidia-persistenced must run as root")


def test_an_unknown_error_is_quoted_and_a_bundle_has_it_without_its_secret(node, image):
    NO_DAEMON(node)
    failed(STOCK, failed_start(STOCK, "curl: (7) Failed to connect to http://me:hunter2@proxy"))(node)
    state = full_probe.read_state(node)
    image.put("/record", bundle._record(state, False))
    assert "hunter2" not in image.read("/record")
    for each in (state, bundle.load(image, "/record")[0]):
        found = next(found for found in diagnose.diagnose(each) if found.id == "persistenced.not_running")
        assert f"{STOCK} said: curl: (7) Failed to connect to http://***@proxy" in found.evidence
        assert found.fix.startswith("Mend what the log says")


def test_an_older_bundle_still_has_its_failed_unit_judged(node, image):
    NO_DAEMON(node)
    failed(STOCK, logs.GH200)(node)
    record = json.loads(bundle._record(full_probe.read_state(node), False))
    del record["state"]["unit_logs"]
    image.put("/record", json.dumps(record))
    found = {each.id: each.status for each in diagnose.diagnose(bundle.load(image, "/record")[0])}
    assert (found["persistenced.not_running"], found["boot.failed_unit"]) == ("warn", "fail")


@pytest.mark.parametrize("status", ["failed failed", "active exited"])
def test_the_daemons_own_lines_are_found_where_the_journal_has_not_filed_them_under_its_unit(node, status):
    NO_DAEMON(node)
    answer("systemctl list-units", f"{STOCK} loaded {status}\n")(node)
    answer(f"--unit={STOCK}", failed_start(STOCK, logs.DAEMON_GIVES_UP))(node)
    answer("--identifier=nvidia-persistenced", f"Started (7)\n{logs.NO_DEVICES}\nShutdown (7)\n")(node)
    assert f"{STOCK} said: {logs.NO_DEVICES}" in diagnosed(node)["persistenced.not_running"].evidence


def test_a_journal_that_cannot_be_read_is_not_taken_for_an_empty_one(node):
    NO_DAEMON(node)
    # systemd 252, src/shared/journal-util.c.
    failed(STOCK, Result(1, err="No journal files were opened due to insufficient permissions.\n"))(node)
    found = diagnosed(node)["boot.failed_unit"]
    assert found.status == "fail"
    assert f"the journal of {STOCK} could not be read: No journal files" in text(found)


@pytest.mark.parametrize("status", ["failed failed", "activating auto-restart"])
def test_a_vendors_service_that_fails_is_a_warning(node, status):
    answer("systemctl list-units", f"{STOCK} loaded active running\n{DCGM} loaded {status}\n")(node)
    answer("NRestarts", f"NRestarts=4\nId={DCGM}\n")(node)
    answer(f"--unit={DCGM}", logs.PORT_TAKEN)(node)
    found = diagnosed(node)["boot.failed_unit"]
    assert (found.status, found.evidence[-1]) == ("warn", f"{DCGM} said: Err: Failed to start DCGM Server: -7")
    assert found.fix.startswith("Another nv-hostengine runs")
    assert f"systemctl reset-failed {DCGM}" in found.fix  # a unit that is only disabled stays failed


def test_a_journal_that_does_not_answer_is_asked_once(node, monkeypatch):
    """Slurm's health check drains a node whose doctor takes more than 42 s."""
    units = [STOCK, DCGM, "nvidia-powerd.service", "nvidia-gridd.service", "kubelet.service"]
    answer("systemctl list-units", "".join(f"{each} loaded failed failed\n" for each in units))(node)
    answer("--output=cat", Result(124, timed_out=True))(node)

    def waited():
        return sum(call.timeout for call in node.calls if "--output=cat" in call.line)

    monkeypatch.setattr("time.monotonic", waited)
    found = full_probe.read_state(node).unit_logs
    assert waited() == journal.TIMEOUT
    assert all(found[each].unread for each in units)


def test_a_service_that_fails_on_every_server_is_no_fault(node):
    answer("systemctl list-units", f"{STOCK} loaded active running\nnvidia-powerd.service loaded failed failed\n")(node)
    assert diagnosed(node)["boot.failed_unit"].status == "pass"


def test_a_programs_own_log_counts_only_if_it_is_of_this_boot(live):
    path = "/var/log/nvidia-imex.log"
    live.answer("journalctl", failed_start(IMEX))
    live.put("/proc/stat", "btime 1000\n")
    live.put(path, logs.IMEX_FILE.splitlines(True)[0] * 2000 + logs.IMEX_FILE)
    found = journal.read(live, IMEX)
    assert (found.file, advice_on(IMEX, found.line)[:20]) == (path, "IMEX's list of nodes")
    os.utime(live.root + path, (900, 900))
    assert "status=1/FAILURE" in journal.read(live, IMEX).line


def test_fabric_manager_is_quoted_and_its_fix_keeps_the_reset_that_its_gpus_need():
    log = UnitLog(error_line(logs.SAMPLES["a bad setting"].log))
    found = fabric.manager(changed(H100, fabric={"units": unit(status="failed")}, unit_logs={MANAGER: log}))
    assert f"{MANAGER} said: {log.line}" in found.evidence
    assert found.fix.startswith("Correct FABRIC_NODE_CONFIG_FILE")
    assert reset_fixes.of_fabric(H100) in found.fix


def test_a_missing_cdi_spec_comes_with_the_error_of_the_unit_that_should_have_made_it():
    refresh = "nvidia-cdi-refresh.service"
    # NVIDIA/nvidia-container-toolkit#1376.
    log = failed_start(refresh, 'level=error msg="invalid discovery mode: cdi"') + logs.refused_start(refresh)
    state = changed(
        HEALTHY,
        toolkit={"ctk": "/usr/bin/nvidia-ctk"},
        cdi={"units": {refresh: f"/etc/systemd/system/{refresh}"}, "refresh_enabled": True},
        unit_logs={refresh: UnitLog(error_line(log))},
    )
    assert "invalid discovery mode" in text(cdi.spec(state))


def test_a_build_error_has_its_fix(node):
    NOT_BUILT(node)
    HEADERS(node)
    node.put(f"/var/lib/dkms/nvidia/{VERSION}/build/make.log", logs.BUILDS["an echoed test"].log)
    found = diagnosed(node)["driver.dkms_build"]
    assert "fatal error: stdarg.h" in text(found)
    assert found.fix.startswith("The driver's source does not fit this kernel")


def test_a_run_that_cannot_start_a_unit_says_why_and_what_to_do(live):
    live.answer("InvocationID", "1\n")
    live.answer("journalctl", logs.NO_SWITCH)
    with pytest.raises(NodeError, match=r"It said: request to query .*NOTHING_TO_DO\] The driver has given Fabric"):
        perform(live, HEALTHY, systemctl("start", MANAGER))


@pytest.mark.parametrize(
    ("lines", "why"),
    [
        ((TAINT, *NOT_PROBED * 3), "not called for 3 device(s). This can occur when a driver such as: nouveau,"),
        ((TAINT, "failed to validate module [nvidia] BTF: -22"), "failed to validate module [nvidia] BTF"),
        # Debian's bug 908568.
        (("module: nvidia: Unknown rela relocation: 4",), "Unknown rela relocation"),
    ],
)
def test_a_refusal_of_the_module_that_no_rule_knows_is_quoted_by_the_doctor_and_by_a_run(node, lines, why):
    NOT_LOADED(node)
    kernel_says(node, *lines)
    assert why in text(diagnosed(node)["driver.not_loaded"])
    answer("modprobe", Result(1, err="modprobe: ERROR: could not insert 'nvidia': No such device"))(node)
    with pytest.raises(NodeError, match="The kernel said: ") as raised:
        perform(node, HEALTHY, Run(("modprobe", "nvidia")))
    assert why in str(raised.value)


@pytest.mark.parametrize("lines", [(TAINT,), (*NOT_PROBED, LOAD_STARTS, LOADED)])
def test_a_module_that_was_not_refused_last_has_no_reason_quoted(node, lines):
    NOT_LOADED(node)
    kernel_says(node, *lines)
    assert "kernel log" not in text(diagnosed(node)["driver.not_loaded"])


@pytest.mark.parametrize(
    ("line", "fix"),
    [
        ("nvidia: `yes' invalid for parameter `NVreg_EnableMSI'", "Correct or remove that option"),
        # Frogging-Family/linux-tkg#28.
        ("module: x86/modules: Skipping invalid relocation target, existing value is nonzero for type 1", "headers"),
    ],
)
def test_a_known_refusal_has_its_fix(node, line, fix):
    NOT_LOADED(node)
    kernel_says(node, line)
    found = diagnosed(node)["driver.load_refused"]
    assert (found.status, line in text(found), fix in found.fix) == ("fail", True, True)


def test_the_refusal_of_nvidia_uvm_is_quoted(node):
    remove("/sys/module/nvidia_uvm")(node)
    kernel_says(node, LOADED, "failed to validate module [nvidia_uvm] BTF: -22")
    assert "[nvidia_uvm] BTF" in text(diagnosed(node)["devices.uvm_not_loaded"])


@pytest.mark.parametrize(("module", "is_quoted"), [("nvidia", True), ("nvhda", False)])
def test_systemds_loader_is_quoted_only_about_our_modules(node, module, is_quoted):
    NOT_LOADED(node)
    # hhfeuer/nvhda#16.
    loader = "systemd-modules-load.service"
    failed(loader, failed_start(loader, f"Failed to insert module '{module}': Exec format error"))(node)
    assert ("Exec format error" in text(diagnosed(node)["driver.not_loaded"])) == is_quoted


def test_only_the_end_of_a_huge_journal_is_searched(live, monkeypatch):
    """A job's progress bar can fill the journal with megabytes."""
    live.answer("journalctl", " 42%|####      | 420/1000\n" * 100_000 + failed_start(IMEX, "Error: out of memory"))
    searched, lines_of = [], journal.lines_of
    monkeypatch.setattr(journal, "lines_of", lambda log: searched.append(len(log)) or lines_of(log[-1000:]))
    assert journal.read(live, IMEX).line == "Error: out of memory"
    assert max(searched) < 200_000


def test_an_exporter_that_cannot_find_its_library_is_told_to_run_ldconfig():
    # NVIDIA/dcgm-exporter 4, internal/pkg/prerequisites.
    said = 'level=ERROR msg="the libdcgm.so.4 library was not found. Install Data Center GPU Manager (DCGM)."'
    assert "`ldconfig`" in advice_on("nvidia-dcgm-exporter.service", said)
