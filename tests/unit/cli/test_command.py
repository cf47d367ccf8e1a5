"""The `gpunode` command on an image, and the facts that carry a state to the controller."""

import dataclasses
import io
import json
import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from plugins.module_utils.base.layout import COLLECTION_VERSION
from plugins.module_utils.cli import main as cli
from plugins.module_utils.node_state import State
from plugins.module_utils.registry import probes
from plugins.module_utils.system.packages.state import AptSource, Package
from plugins.module_utils.workflows.provision import facts
from plugins.plugin_utils import command
from tests.unit.builders import DAEMON, HEALTHY, KERNEL, LIB, STOCK, VENDOR, Tree, changed


@pytest.fixture(autouse=True)
def only_trees(monkeypatch, tmp_path):
    """Whatever the command makes of its arguments, it does not get at the machine that runs the tests."""

    def host(root="/"):
        assert root.startswith(str(tmp_path))
        return Tree(root)

    monkeypatch.setattr(cli, "Host", host)


@pytest.fixture
def baked(image):
    image.put("/etc/os-release", "ID=debian\nVERSION_ID=13\n")
    image.library()
    image.library(name="libcuda")
    image.put("/usr/bin/nvidia-smi")
    image.kernel(KERNEL, "updates/nvidia.ko", "updates/nvidia-uvm.ko")
    image.put(DAEMON)
    image.service(VENDOR, f"ConditionPathExists=/dev/nvidiactl\nExecStart={DAEMON}")
    return image


@pytest.mark.parametrize(
    ("stock", "code", "status"), [("absent", 0, "pass"), ("disabled", 1, "warn"), ("enabled", 2, "fail")]
)
def test_exit_status_and_json(baked, capsys, stock, code, status):
    if stock != "absent":
        baked.service(STOCK, f"ExecStart={DAEMON}", LIB, enabled=stock == "enabled")
    assert cli.main(["doctor", "--json", "--root", baked.root]) == code
    report = json.loads(capsys.readouterr().out)
    assert (report["schema"], report["status"]) == (1, status)
    assert {tuple(each) for each in report["findings"]} == {("id", "status", "summary", "evidence", "fix", "caused_by")}
    assert {each["id"]: each["status"] for each in report["findings"]}["persistenced.two_owners"] == status


def test_the_text_names_the_fault_both_units_and_the_fix(baked, capsys):
    baked.service(STOCK, f"ExecStart={DAEMON}", LIB)
    assert cli.main(["doctor", "--root", baked.root]) == 2
    text = capsys.readouterr().out
    assert [words for words in ("FAIL persistenced.two_owners", STOCK, VENDOR, "Fix:") if words not in text] == []


def test_nothing_is_run_from_an_image(baked):
    for program in ("nvidia-smi", "nvidia-ctk", "dockerd"):
        baked.put(f"/usr/bin/{program}")
    baked.put("/sys/module/nvidia/initstate", "live\n")
    baked.put("/run/systemd/system/.keep")
    probes.everything(baked)
    assert {call.line.split()[0] for call in baked.calls} <= {"modinfo"}


def test_a_directory_that_is_no_system(image, capsys):
    assert cli.main(["doctor", "--root", image.root]) == 3
    assert image.root in capsys.readouterr().err


@pytest.mark.parametrize("text", ["{", "[]"])
def test_damaged_settings_are_named(baked, capsys, text):
    baked.put("/etc/gpunode/node.json", text)
    assert cli.main(["doctor", "--root", baked.root]) == 2
    assert "/etc/gpunode/node.json is damaged" in capsys.readouterr().out


@pytest.mark.parametrize("line", ["", "mend", "doctor --fix", "wait --timeout -1", "wait --timeout soon", "boot now"])
def test_bad_usage_exits_3(line):
    with pytest.raises(SystemExit) as stop:
        cli.main(line.split())
    assert stop.value.code == 3


def test_it_tells_its_version(capsys):
    with pytest.raises(SystemExit) as stop:
        cli.main(["--version"])
    assert (stop.value.code, capsys.readouterr().out) == (0, f"gpunode {COLLECTION_VERSION}\n")


def test_the_same_sources_give_the_same_program(tmp_path, monkeypatch):
    built = command.build()
    core = shutil.copytree(command.CORE, tmp_path / "core", ignore=shutil.ignore_patterns("__pycache__"))
    for file in core.rglob("*.py"):
        os.utime(file, (1e9, 1e9))
        file.chmod(0o600)
    monkeypatch.setattr(command, "CORE", core)
    assert command.build() == built
    assert {each.date_time for each in zipfile.ZipFile(io.BytesIO(built)).infolist()} == {(1980, 1, 1, 0, 0, 0)}


def test_the_program_needs_only_the_standard_library(image):
    image.put("/etc/os-release")
    image.put("/gpunode", command.build())
    argv = [sys.executable, "-I", "-S", f"{image.root}/gpunode", "doctor", "--json", "--root", image.root]
    result = subprocess.run(argv, capture_output=True, text=True, timeout=60, check=False)
    assert (result.returncode, result.stderr) == (2, "")
    assert [each["id"] for each in json.loads(result.stdout)["findings"] if each["status"] == "fail"] == [
        "driver.not_installed",
        "image.no_kernel",
    ]


FULL = changed(
    HEALTHY,
    platform={"packages": {"libcuda1": Package("550", complete=False)}},
    apt_sources=(AptSource("/etc/apt/sources.list", "http://mirror.example", "trixie", ("main",)),),
    systemd={"ordering": {STOCK: ("basic.target",)}},
)


@pytest.mark.parametrize("state", [State(), FULL], ids=["empty", "full"])
def test_facts_survive_json(state):
    assert facts.restore(json.loads(json.dumps(dataclasses.asdict(state)))) == state


def test_a_crash_is_not_taken_for_a_warning(image, monkeypatch, capsys):
    image.put("/etc/os-release")
    monkeypatch.setattr("plugins.module_utils.workflows.doctor.diagnose.diagnose", None)
    assert cli.main(["doctor", "--root", image.root]) == 3
    assert "TypeError" in capsys.readouterr().err
