"""The importer, the stored bytecode and the installed command's answers each still save what they are there for."""

import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
from ansible.parsing.dataloader import DataLoader
from ansible.playbook.play_context import PlayContext
from ansible.playbook.task import Task
from ansible.plugins.action import ActionBase
from ansible.plugins.loader import connection_loader
from ansible.template import Templar

from plugins.module_utils.base.host import Result
from plugins.module_utils.concerns.fabric import probe as fabric
from plugins.module_utils.node_state import State
from plugins.module_utils.system.systemd.probe.unit_files import Units
from plugins.module_utils.workflows.doctor import diagnose
from plugins.module_utils.workflows.doctor.probe import full_probe
from plugins.plugin_utils import command, installed

IMPORT = """
import sys
archive, cache, *may_store = sys.argv[1:]
sys.path.insert(0, archive)
from gpunode.cli import bytecode
bytecode.use(archive, cache, bool(may_store))
import gpunode.base.frozen
sys.addaudithook(lambda event, given: event == "compile" and "/gpunode/" in str(given[1]) and print(given[1]))
import gpunode.base.unreadable
import inspect
assert inspect.getsource(gpunode.base.unreadable.is_recorded).startswith("def is_recorded")
assert gpunode.base.unreadable.AccessTracker.__init__.__code__.co_filename == gpunode.base.unreadable.__file__
"""
FROM_SOURCE = ["unreadable.py"]


def compiled(archive, cache, *may_store):
    """The files that a start of the command compiles for one import."""
    printed = subprocess.check_output([sys.executable, "-Ic", IMPORT, archive, cache, *may_store], text=True)
    return [os.path.basename(each) for each in printed.split()]


@pytest.fixture
def archive(tmp_path):
    (tmp_path / "gpunode").write_bytes(command.build())
    return tmp_path / "gpunode"


def test_a_command_that_only_reads_compiles_each_module_once_and_stores_nothing(archive, tmp_path):
    assert compiled(archive, tmp_path / "cache") == FROM_SOURCE
    assert list(tmp_path.iterdir()) == [archive]


def test_stored_bytecode_serves_only_while_it_is_whole_and_of_this_very_command(archive, tmp_path, monkeypatch):
    cache = tmp_path / "cache"
    assert compiled(archive, cache, "store") == compiled(archive, cache) == []
    whole = cache.read_bytes()
    for damaged in (b"", whole[:1000], whole[:1000] + bytes(512) + whole[1512:]):
        cache.write_bytes(damaged)
        assert compiled(archive, cache) == FROM_SOURCE
    for damaged in (whole[: whole.index(b"to tell who")], whole.replace(b"to tell who", b"to tell how")):
        cache.write_bytes(damaged)
        assert set(compiled(archive, cache)) == set(FROM_SOURCE)
    assert compiled(archive, cache, "store") == compiled(archive, cache) == []
    # Another release, of the same size.
    read = Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: read(path).replace(b"to tell who", b"to tell how"))
    archive.write_bytes(command.build())
    assert compiled(archive, cache) == FROM_SOURCE
    assert compiled(archive, cache, "store") == compiled(archive, cache) == []


def test_a_cache_that_cannot_be_written_stops_no_boot(archive, tmp_path):
    (tmp_path / "taken").mkdir()
    assert compiled(archive, tmp_path / "taken", "store") == FROM_SOURCE
    assert compiled(archive, tmp_path / "missing/cache", "store") == FROM_SOURCE


def test_a_module_compiles_each_import_once(archive):
    script = IMPORT.replace("from gpunode.cli import bytecode", "from gpunode import ansible_front")
    script = script.replace("bytecode.use(archive, cache, bool(may_store))", "")
    printed = subprocess.check_output([sys.executable, "-Ic", script, archive, ""], text=True)
    assert [os.path.basename(each) for each in printed.split()] == FROM_SOURCE


def started(statements):
    """What the statements compile from text, the regular expressions that they make, and the modules they import."""
    script = f"""
import argparse, dataclasses, json, re, sys
compiled, patterns, compile_pattern = [], [], re.compile
sys.addaudithook(lambda event, given: event == "compile" and compiled.append(str(given[0])))
re.compile = lambda pattern, flags=0: patterns.append(pattern) or compile_pattern(pattern, flags)
{statements}
print(json.dumps([compiled, len(patterns), list(sys.modules)]))
"""
    return json.loads(subprocess.check_output([sys.executable, "-c", script], cwd=command.CORE.parents[1]))


def test_the_doctors_start_compiles_no_methods_for_frozen_classes_and_loads_nothing_of_a_cluster():
    compiled, __, modules = started(
        "from plugins.module_utils.cli import doctor\n"
        "doctor.full_probe.probes(doctor.full_probe.Context(doctor.Host()))"
    )
    assert any("def __init__(self" in each for each in compiled)  # of the few that are not frozen
    assert [each for each in compiled if "def __delattr__(self" in each] == []
    assert [each for each in modules if ".tools." in each] == []


def test_what_every_start_imports_makes_few_patterns_and_leaves_out_slow_modules():
    __, patterns, modules = started("from plugins.module_utils.base import host, log_lines, redact, toml_edit")
    assert patterns < 5
    assert {"hashlib", "shutil", "tempfile"}.isdisjoint(modules)


def test_a_run_has_the_checks_made_once(node):
    with mock.patch.object(diagnose, "examine", wraps=diagnose.examine) as examine:
        assert full_probe.diagnose(node, "", image=False, check_mode=True)["reboot_reasons"] == []
    assert examine.call_count == 1


def test_what_a_boot_starts_is_listed_once(node):
    units = Units(node)
    started_at_boot = units.started_at_boot()
    with mock.patch.object(node, "names", side_effect=AssertionError):
        assert units.started_at_boot() == started_at_boot


def test_systemd_is_asked_once_about_the_fabrics_units(live):
    for unit in ("nvidia-fabricmanager.service", "nvidia-imex.service"):
        live.service(unit, "ExecStart=/bin/true")
    live.answer("systemctl show", Result(0, "Id=an-alias.service\nActiveState=active\n\nId=b\nActiveState=failed\n"))
    found = fabric.probe(live, State(), Units(live)).units
    assert (found[fabric.MANAGER].status, found[fabric.IMEX].status, len(live.calls)) == ("active", "failed", 1)


@pytest.fixture
def echoing(tmp_path, monkeypatch):
    """A command whose answer is its arguments, so that no test examines the machine that it runs on."""
    core = tmp_path / "core"
    (core / "cli").mkdir(parents=True)
    (core / "__init__.py").touch()
    (core / "cli/__init__.py").touch()
    (core / "cli/bytecode.py").write_text("def prepare(*_): pass")
    (core / "cli/query.py").write_text("def main(module, arguments): print(); print(arguments)")
    monkeypatch.setattr(command, "CORE", core)
    monkeypatch.setattr(installed, "DIGEST", installed.digest_of(command.build()))
    archive = tmp_path / "gpunode"
    archive.write_bytes(b"#!/the/node's/python\n" + command.build().partition(b"\n")[2])
    return archive


def test_the_command_answers_through_ansibles_own_action_and_connection(echoing, monkeypatch):
    class Action(ActionBase):
        def run(self): ...

        def _execute_module(self, *given, **named):
            pytest.fail("the module ran")

    monkeypatch.setattr(installed, "COMMAND", os.fspath(echoing))
    context, loader = PlayContext(), DataLoader()
    action = Action(Task(), connection_loader.get("local", context), context, loader, Templar(loader), None)
    action._task.check_mode = True
    answer = installed.query(action, "gpu_facts", {"a": 1}, {"ansible_python_interpreter": sys.executable})
    assert answer == {"a": 1, "check_mode": True, "changed": False}


@pytest.mark.parametrize("addition", [b"", b"\0"], ids=["same", "another"])
def test_only_this_very_command_is_run(echoing, addition):
    echoing.write_bytes(echoing.read_bytes() + addition)
    arguments = {"driver_root": '/it\'s "$(here)"\n'}
    line = installed.command_line(sys.executable, "gpu_facts", arguments, os.fspath(echoing))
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
        _task=Task(),
        _templar=SimpleNamespace(template=str),
        _compute_environment_string=str,
        _low_level_execute_command=lambda line: {"rc": 0, "stdout": printed},
        _execute_module=lambda *given, task_vars: {"by": "module"},
    )
    assert installed.query(action, "gpu_facts", {}, {})["by"] == answered_by
