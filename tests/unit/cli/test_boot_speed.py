"""What keeps a boot short: few starts of Python, few programs, and pauses that fit the wait."""

import shlex
import socket
import subprocess
import sys
from types import SimpleNamespace

import pytest

from plugins.module_utils.base import layout
from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.base.host import Result
from plugins.module_utils.cli import bytecode, main
from plugins.module_utils.concerns.fabric.boot import await_manager
from plugins.module_utils.concerns.health.probe import cuda
from plugins.module_utils.concerns.node import plan as node_plan
from plugins.module_utils.concerns.persistenced import plan as persistenced
from plugins.module_utils.concerns.toolkit.catalog import NO_ADDITIONAL_GIDS, SPEC
from plugins.module_utils.concerns.toolkit.cdi import apply as cdi
from plugins.module_utils.system.steps.apply import perform
from tests.unit import live_node
from tests.unit.builders import (
    CHECKOUT,
    DAEMON,
    ETC,
    HEALTHY,
    STOCK,
    VENDOR,
    changed,
    daemons,
    owner,
    rendered,
    role_variables,
    settings,
)


def step(name):
    return main._parsed(["boot", name]).step


@pytest.mark.parametrize(
    ("program", "steps", "status"),
    [
        ("echo made >flag", ["detect"], 0),
        (": >flag", ["detect", "devices"], 0),  # an earlier release's command, which its waivers bring along
        (': >flag; test "$2" = detect', ["detect", "devices"], 255),
        (": >flag; exit 3", ["detect"], 255),
        (f"exit {layout.SKIP_UNIT}", ["detect"], 1),
    ],
)
def test_the_devices_unit_starts_python_again_only_for_work_that_is_left(tmp_path, program, steps, status):
    unit = rendered(node_plan.plan(HEALTHY, role_variables()).files)[f"{ETC}/{layout.DEVICES_SERVICE}"]
    (line,) = (each for each in settings(unit) if layout.COMMAND in each)
    (tmp_path / "command").write_text(f'echo "$2"; {program}')
    script = shlex.split(line)[-1].replace("$$", "$").replace(layout.COMMAND, "sh command")
    argv = ["sh", "-c", script.replace(layout.GPUS_PRESENT, "flag")]
    done = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (done.stdout.split(), done.returncode) == (steps, status)


@pytest.mark.parametrize("names", [["detect"], ["detect", "devices"]], ids=["ours", "an earlier release's"])
def test_a_devices_unit_leaves_the_flag_and_the_links(tmp_path, names):
    node = live_node.build(tmp_path, gpus=1)
    node.remove("/dev/char/195:0")
    assert [step(name)(node) for name in names] == [0] * len(names)
    assert node.read(layout.GPUS_PRESENT)
    assert node.readlink("/dev/char/195:0") == "../nvidia0"
    assert sum(each.line.startswith("modinfo") for each in node.calls) == len(names)


def test_the_one_step_skips_without_a_gpu_and_fails_without_a_module(tmp_path):
    node = live_node.build(tmp_path, gpus=1)
    node.remove_tree("/sys/module/nvidia_uvm")
    with pytest.raises(NodeError, match="uvm"):
        step("detect")(node)
    assert node.read_bytes(layout.GPUS_PRESENT) == b""
    node.remove(layout.GPUS_PRESENT)
    node.remove_tree("/sys/bus/pci/devices")
    assert step("detect")(node) == layout.SKIP_UNIT
    assert not node.exists(layout.GPUS_PRESENT)


def starts_python(tree, key, **found):
    """Runs that line of the stock unit's drop-in on the tree, with `echo` as the command."""
    planned = persistenced.plan(changed(HEALTHY, persistenced=daemons(owner(STOCK), **found)), role_variables())
    drop_in = rendered(planned.files)[f"{ETC}/{STOCK}.d/{layout.PERSISTENCED_DROP_IN}"]
    (line,) = (each for each in settings(drop_in) if each.startswith(key))
    script = shlex.split(line)[-1].replace("$$", "$").replace(layout.COMMAND, "echo")
    for place in ("/run/", "/proc/"):
        script = script.replace(place, f"{tree.root}{place}")
    return bool(subprocess.run(["sh", "-c", script], capture_output=True, check=True).stdout)


def test_the_shell_admits_the_daemon_only_where_nothing_shows_another(live):
    live.process(1, "0::/init.scope", ["/sbin/init"], "systemd")
    assert not starts_python(live, "ExecCondition")
    live.put(layout.DAEMON_PID_FILE, "7\n")
    assert starts_python(live, "ExecCondition")
    live.remove(layout.DAEMON_PID_FILE)
    live.process(7, "0::/")
    assert starts_python(live, "ExecCondition")


def test_a_unit_that_may_yet_start_a_daemon_is_still_waited_for(live):
    assert starts_python(live, "ExecCondition", yields_to=(VENDOR,))


@pytest.mark.parametrize(
    ("argv", "pid", "listens", "starts"),
    [
        ([DAEMON, "--user", "nvpd"], "7\n", True, False),
        ([DAEMON, "--no-persistence-mode"], "7\n", True, True),
        ([DAEMON], "7\n", False, True),
        ([DAEMON], "8\n", True, True),
        ([DAEMON], "", True, True),
        (["sleep"], "7\n", True, True),
    ],
)
def test_the_shell_passes_only_a_daemon_that_listens_with_persistence_on(live, monkeypatch, argv, pid, listens, starts):
    live.process(7, "0::/", argv)
    live.put(layout.DAEMON_PID_FILE, pid)
    if listens:
        monkeypatch.chdir(live.root)  # the whole path is too long for a socket
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(f".{layout.DAEMON_SOCKET}")
    assert starts_python(live, "ExecStartPost") is starts


@pytest.mark.parametrize(
    ("graphics", "version", "docker", "programs"),
    [
        (False, "0.5.0", "25.0", ["ctk"]),
        (False, "0.7.0", "28.3", ["ctk", "dockerd"]),
        (False, "0.7.0", "25.0", ["ctk", "dockerd", "ctk without groups"]),
        (True, "0.7.0", "25.0", ["dockerd", "ctk without groups"]),
    ],
)
def test_the_engines_are_asked_only_where_the_spec_may_be_too_new(
    live, monkeypatch, graphics, version, docker, programs
):
    ran = []

    def run(argv, *__):
        if argv[0].endswith("dockerd"):
            ran.append("dockerd")
        elif "generate" in argv:
            plain = NO_ADDITIONAL_GIDS in argv[-1]
            ran.append("ctk without groups" if plain else "ctk")
            live.put(argv[3].partition("=")[2], f"cdiVersion: {'0.5.0' if plain else version}\n")
        return Result(0, f"version {'1.19.1' if 'ctk' in argv[0] else docker}")

    for path in ("/usr/bin/dockerd", "/usr/bin/nvidia-ctk", *(["/sys/module/nvidia_drm"] if graphics else [])):
        live.put(path)
    monkeypatch.setattr(live, "run", run)
    monkeypatch.setattr(cdi, "obstacle", lambda __: "")
    step("cdi")(live)
    assert ran == programs
    assert live.read(SPEC).endswith("0.7.0\n" if docker == "28.3" else "0.5.0\n")


@pytest.mark.parametrize("argv", [["wait", "--timeout", "0"], ["boot", "cdi"]], ids=" ".join)
def test_the_installed_kernels_are_read_only_to_explain_a_driver_that_does_not_work(tmp_path, monkeypatch, argv):
    node = live_node.build(tmp_path, gpus=1)
    monkeypatch.setattr(main, "Host", lambda: node)
    assert main.main(argv) == 0
    assert not any(each.line.startswith("modinfo") for each in node.calls)
    node.remove_tree("/sys/module/nvidia_uvm")
    main.main(argv)
    assert any(each.line.startswith("modinfo") for each in node.calls)


def test_no_program_is_run_to_learn_that_there_is_no_fabric(tmp_path):
    node = live_node.build(tmp_path, gpus=1)
    node.put("/usr/bin/nv-fabricmanager")
    await_manager(node)
    assert [step(name)(node) for name in ("fabric-manager", "fabric-imex")] == [layout.SKIP_UNIT] * 2
    assert node.calls == []


@pytest.mark.parametrize(("takes", "late", "looks"), [(0.02, 0.011, 4), (0.5, 0.025, 45), (60, 0.1, 660)])
def test_a_short_wait_is_not_overslept_and_a_long_one_does_not_spin(monkeypatch, takes, late, looks):
    pauses = []
    monkeypatch.setattr(perform, "time", SimpleNamespace(monotonic=lambda: sum(pauses), sleep=pauses.append))
    assert perform.wait_until(lambda: sum(pauses) >= takes, 90)
    assert sum(pauses) - takes <= late
    assert len(pauses) <= looks


@pytest.mark.parametrize(
    ("argv", "later"),
    [
        (["wait"], ("log_lines", "probe.kernel_log", "driver.actions")),
        (["boot", "cdi"], ("probe.engines", "module_loaders")),
    ],
)
def test_what_a_sound_boot_does_not_need_is_not_imported(argv, later):
    script = f"import sys, plugins.module_utils.cli.main as cli; cli._parsed({argv}); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=CHECKOUT, text=True).split()
    assert "plugins.module_utils.cli.main" in loaded
    assert [name for name in loaded if name.endswith(later)] == []


def test_the_cuda_check_starts_without_the_slow_modules():
    script = f"__name__ = 'child'; exec({cuda.SOURCE!r}); print(*sys.modules)"
    loaded = subprocess.check_output([*cuda.PYTHON[:-1], script], text=True).split()
    assert "threading" in loaded
    assert {"re", "typing"}.isdisjoint(loaded)


def test_the_first_step_of_a_boot_may_store_the_bytecode():
    unit = rendered(node_plan.plan(HEALTHY, role_variables()).files)[f"{ETC}/{layout.DEVICES_SERVICE}"]
    assert unit.partition(layout.COMMAND)[2].split()[:2] in bytecode.MAY_STORE
