"""What the units run: under which Python, how systemd reads its exit status, and how it waits."""

import shlex
import subprocess
import sys

import pytest

from plugins.module_utils.base import layout
from plugins.module_utils.base.host import Result
from plugins.module_utils.concerns.node.probe import interpreter
from plugins.module_utils.system.steps.apply.perform import await_jobs
from plugins.module_utils.workflows.doctor import diagnose
from plugins.plugin_utils import command
from tests.unit.builders import HEALTHY, STOCK, changed, daemons, owner

PYTHON = "/usr/bin/python3"


@pytest.mark.parametrize(
    ("too_old", "will_do", "installed", "chosen"),
    [
        ([], [PYTHON, f"{PYTHON}.13", "/usr/local/bin/python3"], "/usr/bin/env python3", PYTHON),
        ([PYTHON, f"{PYTHON}.6"], [f"{PYTHON}.9", f"{PYTHON}.12", f"{PYTHON}.13-config"], "", f"{PYTHON}.12"),
        ([PYTHON], [f"{PYTHON}.9", f"{PYTHON}.12"], f"{PYTHON}.9 -I", f"{PYTHON}.9"),
        ([PYTHON], ["/usr/local/bin/python3.11"], f"{PYTHON} -I", "/usr/local/bin/python3.11"),
        ([], [PYTHON, "/home/a/python3"], "/home/a/python3 -I", PYTHON),
        ([PYTHON], [], "", "/opt/python/bin/python3.12"),
    ],
)
def test_the_commands_python(live, monkeypatch, too_old, will_do, installed, chosen):
    live.link("/home/a/venv/bin/python", "/opt/python/bin/python3.12")
    monkeypatch.setattr(sys, "executable", "/home/a/venv/bin/python")
    live.put(layout.COMMAND, f"#!{installed}\nPK")
    for path in (*too_old, *will_do):
        live.put(path)
        live.answer(f"{path} ", Result(int(path in too_old)))
    assert interpreter(live, layout.COMMAND) == chosen


def test_the_program_runs_with_a_shorter_first_line(tmp_path):
    (tmp_path / "gpunode").write_bytes(b"#!/p\n" + command.build().partition(b"\n")[2])
    assert b"doctor" in subprocess.check_output([sys.executable, tmp_path / "gpunode", "--help"])


@pytest.mark.parametrize(
    ("program", "status"),
    [("true", 0), (f"sh -c 'exit {layout.SKIP_UNIT}'", 1), ("false", 255), ("/no/such/python", 255)],
)
def test_only_a_deliberate_skip_reads_as_one(program, status):
    *shell, script = shlex.split(layout.exec_condition("detect").replace("$$", "$"))
    done = subprocess.run([*shell, script.replace(layout.COMMAND, program)], capture_output=True, check=False)
    assert done.returncode == status


@pytest.mark.parametrize(("unit", "enough", "done"), [("a", False, False), ("a", True, True), ("b", False, True)])
def test_a_wait_for_a_job_ends(live, unit, enough, done):
    live.answer("list-jobs", "70 a.service start running\n")
    assert await_jobs(live, [f"{unit}.service"], 0, lambda: enough) is done


@pytest.mark.parametrize(("queued", "status"), [((STOCK, layout.READY_TARGET), "skip"), (("other.service",), "fail")])
def test_what_is_still_queued_is_not_checked(queued, status):
    systemd = {"active": {}, "jobs": dict.fromkeys(queued, "waiting")}
    state = changed(HEALTHY, persistenced=daemons(owner(STOCK, role="owner")), systemd=systemd)
    found = {each.id: each.status for each in diagnose.diagnose(state)}
    assert (found["persistenced.not_running"], found["boot.not_ready"]) == (status, status.replace("fail", "warn"))
