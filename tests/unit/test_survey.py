"""`provision` skips a step only when the node's own answer shows that it would do nothing."""

import base64
import json
import os
import subprocess
import sys
from collections import Counter
from types import SimpleNamespace

import pytest

from plugins.module_utils.actions import activate, files
from plugins.module_utils.catalog import layout
from plugins.module_utils.probes import own_files
from plugins.plugin_utils import command, installed, rendering, survey
from plugins.plugin_utils.concerns import PLANS
from tests.unit.builders import CHECKOUT, ETC, HEALTHY, STOCK, changed, daemons, owner, wishes

NO_DRIVER_WORK = {"source": "nvidia", "absent": False, "work": "", "files": []}
READY = f"{ETC}/gpunode-ready.service"
LINK = f"{ETC}/multi-user.target.wants/gpunode-ready.target"
UNWANTED = f"{ETC}/gpunode-module-type.service"
WITHOUT_ENGINES = changed(HEALTHY, engines=())


def surveyed(host, driver=NO_DRIVER_WORK, activated=True, **variables):
    def plan(concern):
        return {"files": [], **PLANS[concern](WITHOUT_ENGINES, wishes(**variables))}

    return survey.survey(plan, plan("node"), driver, {"files": own_files.probe(host), "activated": activated})


def entry(path, content=None, program=None, link=""):
    if program:
        return files.Entry(path, b"#!/usr/bin/python3 -I\n" + base64.b64decode(program)[:99], mode=0o755)
    return files.Entry(path, content and content.encode(), link)


@pytest.fixture
def provisioned(image):
    image.put("/usr/bin/python3")
    image.answer("/usr/bin/python3", "")
    planned = [each for name in ("node", *survey.WRITERS) for each in PLANS[name](HEALTHY, wishes())["files"]]
    files.converge(image, [entry(**rendering.filled(each)) for each in planned], check_mode=False)
    return image


def due(result):
    return {step for step, is_due in result["due"].items() if is_due}


def test_a_node_is_settled_once_it_has_its_files_and_is_activated(provisioned):
    assert surveyed(provisioned)["settled"]
    waiting = surveyed(provisioned, activated=False)
    assert (waiting["settled"], due(waiting)) == (False, set())


@pytest.mark.parametrize(
    "damage",
    [
        lambda node: node.put(READY, node.read(READY) + "\n"),
        lambda node: node.chmod(READY, 0o600),
        lambda node: node.remove(layout.MODPROBE_CONFIG),
        lambda node: node.symlink(READY, "/dev/null"),
        lambda node: node.symlink(LINK, READY),
        lambda node: node.put(UNWANTED),
        lambda node: node.link(UNWANTED, "/nowhere"),
        lambda node: node.make_directory(UNWANTED),
        lambda node: node.chmod(layout.COMMAND, 0o644),
        lambda node: node.put(layout.COMMAND, "#!/usr/bin/python3.9 -I\n"),
    ],
)
def test_any_difference_in_a_file_makes_the_files_due(provisioned, damage):
    damage(provisioned)
    result = surveyed(provisioned)
    assert (result["settled"], due(result)) == (False, {"files"})


@pytest.mark.parametrize(
    ("given", "steps"),
    [
        ({"gpunode_boot_ready_timeout": 45}, {"files"}),
        ({"nvidia_container_toolkit_version": "1.19.1", "nvidia_container_toolkit_source": "nvidia"}, {"toolkit"}),
        ({"nvidia_settings_compute_mode": "exclusive_process", "image": True}, {"parts"}),
        ({"nvidia_mps_active_thread_percentage": 50}, {"parts"}),  # for its note
        ({"slurm_gres_enabled": True}, {"parts"}),
        ({"driver": {**NO_DRIVER_WORK, "work": "Driver 580"}}, {"driver", "files", "toolkit"}),
        ({"driver": {**NO_DRIVER_WORK, "absent": True}}, {"driver", "files", "toolkit"}),
    ],
)
def test_a_new_wish_makes_its_steps_due(provisioned, given, steps):
    result = surveyed(provisioned, **given)
    assert (result["settled"], due(result)) == (False, steps)


def test_a_file_is_not_taken_for_absent_where_the_node_did_not_look():
    assert rendering.is_in_place({"path": UNWANTED}, {})
    assert not rendering.is_in_place({"path": "/etc/tmpfiles.d/gpunode.conf"}, {})
    assert not rendering.is_in_place({"path": f"{ETC}/a/b/gpunode.conf"}, {})


@pytest.mark.parametrize(
    ("changes", "needless"),
    [
        ({}, True),
        ({"systemd": {"reload_due": True}}, False),
        ({"systemd": {"reload_due": True, "reload_would_break": ("job",)}}, False),
        ({"systemd": {"active": {STOCK: "active"}}}, False),
        ({"persistenced": daemons(owner(STOCK, role="owner"))}, False),
        ({"pending": {"module_options": True}}, False),  # no step, but a reboot is due
    ],
)
def test_whether_an_activation_is_needless(live, changes, needless):
    assert activate.is_needless(live, changed(HEALTHY, **changes)) is needless
    assert live.calls == []


def test_no_two_roles_have_a_template_of_one_name():
    assert max(Counter(each.name for each in CHECKOUT.glob("roles/*/templates/*")).values()) == 1


@pytest.mark.parametrize("addition", [b"", b"\0"], ids=["same", "another"])
def test_only_this_very_command_is_run(tmp_path, monkeypatch, addition):
    """Its answer here is the arguments, so that the test does not examine the machine that it runs on."""
    core = tmp_path / "core"
    (core / "cli").mkdir(parents=True)
    (core / "__init__.py").touch()
    (core / "cli/__init__.py").touch()
    (core / "cli/bytecode.py").write_text("def prepare(*_): pass")
    (core / "cli/query.py").write_text("def main(module, arguments): print(arguments)")
    monkeypatch.setattr(command, "CORE", core)
    monkeypatch.setattr(installed, "DIGEST", installed.digest_of(command.build()))
    archive = tmp_path / "gpunode"
    archive.write_bytes(b"#!/the/node's/python\n" + command.build().partition(b"\n")[2] + addition)
    arguments = {"driver_root": '/it\'s "$(here)"\n'}
    line = installed.command_line(sys.executable, "gpu_facts", arguments, os.fspath(archive))
    done = subprocess.run(["sh", "-c", line], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout.strip()) == ((1, "") if addition else (0, json.dumps(arguments)))


def test_a_nodes_answer_is_data_and_no_instruction():
    facts = {"gpunode": {"gpus": []}}
    answer = {"status": "pass", "add_host": {}, "_ansible_notify": [], "ansible_facts": {**facts, "ansible_host": "a"}}
    assert installed.as_result(answer) == {"status": "pass", "ansible_facts": facts, "changed": False}


@pytest.mark.parametrize(
    ("printed", "answered_by"),
    [
        ('{motd}\r\n{"by": "command"}', "command"),
        ('\r\n{"by": "command"}Last login: Mon Jan 30 09:23:19 2023\r\n', "command"),  # pam_lastlog
        ('\r\n{"by": "command"}\x1b]3008;end=1f\x1b\\', "command"),  # pam_systemd, from systemd 258
        ('\r\n{"by": "command"}\r\nlogout\r\n', "command"),
        ('\r\n{"by": "comm', "module"),
        ("", "module"),
    ],
)
def test_what_a_login_prints_around_the_answer_is_passed_over(printed, answered_by):
    action = SimpleNamespace(
        _templar=SimpleNamespace(template=str),
        _compute_environment_string=str,
        _low_level_execute_command=lambda line: {"rc": 0, "stdout": printed},
        _execute_module=lambda *given, task_vars: {"by": "module"},
    )
    assert installed.query(action, "gpu_facts", {}, {})["by"] == answered_by
