"""The line that says why is found in each form of log."""

import subprocess
import sys
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugins.module_utils.base.log_lines import LONGEST_LINE, error_line, lines_of, telling
from plugins.module_utils.base.report import problems
from plugins.module_utils.system.gpus.state import Smi
from plugins.module_utils.system.kernels.probe.dkms import first_error
from plugins.module_utils.workflows.doctor import diagnose
from tests.unit.builders import HEALTHY, changed
from tests.unit.failure_logs import BUILDS, DAEMON, ECHOED_TEST, GH200, SAMPLES, failed_start


def telling_line(log):
    return telling(lines_of(log)).text


@pytest.mark.parametrize("name", SAMPLES)
def test_the_line_that_says_why(name):
    assert SAMPLES[name].why in telling_line(SAMPLES[name].log)


@pytest.mark.parametrize("name", BUILDS)
def test_the_line_that_says_why_a_build_failed(name):
    assert BUILDS[name].why in first_error(BUILDS[name].log)


def test_a_build_that_went_well_has_no_error():
    assert first_error(f"{ECHOED_TEST}  LD [M]  nvidia.ko\n") == ""


@pytest.mark.parametrize(
    ("program", "why"),
    [
        ([sys.executable, "-c", "import json; json.loads('')"], "JSONDecodeError: Expecting value"),
        (["bash", "-exc", "trap 'echo Cleaning up' EXIT; echo 0 errors; no-such-tool"], "no-such-tool: command not"),
        (["make", "--file=/dev/null", "modules"], "No rule to make target"),
    ],
)
def test_the_output_of_real_programs(program, why):
    done = subprocess.run(program, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    assert why in telling_line(failed_start("site.service", done.stdout))


def test_our_own_units():
    findings = diagnose.diagnose(changed(HEALTHY, driver={"loaded_version": "535.1"}, smi=Smi("failed", "Failed")))
    printed = "\n".join(problems(findings))
    assert telling_line(failed_start("gpunode-ready.service", printed)).startswith("FAIL driver.version_mismatch")
    log = failed_start("gpunode-mps.service", "A reset has failed.", "gpunode: Another party runs MPS here.")
    assert telling_line(log) == "gpunode: Another party runs MPS here."


def test_words_that_no_rule_takes_for_an_error_are_still_quoted_and_not_those_of_the_clean_up():
    exited, ended = failed_start("site.service", "This rack is reserved").split("site.service: Failed with")
    log = f"{exited}Cleaning up\nsite.service: Failed with{ended}"
    assert (telling_line(log), error_line(log)) == ("This rack is reserved", "")


def test_an_error_that_a_daemon_outlived_does_not_explain_its_being_killed():
    log = "Failed to reach the licence server\n" + "Serving\n" * 9 + "a.service: Main process exited, code=killed, "
    assert "9/KILL" in telling_line(log + "status=9/KILL")


def test_a_failure_before_a_good_run_is_over():
    assert error_line(f"{GH200}Started (2)\nShutdown (2)\n{DAEMON}: Deactivated successfully.\n") == ""


def test_secrets_and_terminal_codes_stay_out():
    log = (
        "+ login hunter2\n\x1b[31mERROR\x1b[0m: cannot fetch https://me:hunter2@mirror/ with token=hunter2\x07\n"
        "-----BEGIN PRIVATE KEY-----\nhunter2\n-----END PRIVATE KEY-----\n"
    )
    assert telling_line(log) == "ERROR: cannot fetch https://***@mirror/ with token=***"


@given(st.lists(st.text() | st.sampled_from(["{", '{"msg": [1]}', '{"level": 5, "msg": "x"}', "error", "E0101 a]"])))
def test_any_log_gives_one_short_printable_line(lines):
    line = telling_line("\n".join(lines))
    assert line.isprintable()
    assert len(line) <= LONGEST_LINE + 5


@pytest.mark.parametrize("piece", ["a", "a: ", "1 ", "(", "{", "see ", "a.service: "])
def test_long_lines_take_little_time(piece):
    started = time.process_time()
    telling_line((piece * 4000 + "\n") * 100)
    assert time.process_time() - started < 5
