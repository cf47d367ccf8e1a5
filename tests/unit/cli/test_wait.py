"""What a wait that gives up says. The clock moves only while it sleeps and while nvidia-smi runs."""

import argparse
from types import SimpleNamespace

import pytest

from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.base.host import Result
from plugins.module_utils.cli import wait
from tests.unit.health.machine import report


@pytest.mark.parametrize(
    ("durations", "named"), [([4] * 99, "health.gpu_missing"), ([4, 999], "nvidia-smi hangs"), ([999], "hangs")]
)
def test_an_attempt_that_the_deadline_cuts_short_is_not_called_a_hang(node, monkeypatch, capsys, durations, named):
    clock, usual, left = SimpleNamespace(now=0.0), node.run, iter(durations)

    def sleep(seconds):
        clock.now += seconds

    def run(argv, timeout=30, env=None):
        if "-x" not in argv:
            return usual(argv, timeout, env)
        takes = next(left)
        sleep(min(takes, timeout))
        return Result(0, report({})) if takes <= timeout else Result(-9, timed_out=True)

    monkeypatch.setattr(wait, "time", SimpleNamespace(monotonic=lambda: clock.now, sleep=sleep))
    monkeypatch.setattr(node, "run", run)
    assert wait.run(node, argparse.Namespace(timeout=62, at_boot=False)) == "fail"
    assert named in capsys.readouterr().err


@pytest.mark.parametrize(
    ("at_boot", "fabric", "awaited"), [(False, "1", []), (True, "", ["daemon"]), (True, "1", ["daemon", "manager"])]
)
def test_at_boot_the_daemons_come_first_and_their_faults_end_nothing(
    image, monkeypatch, capsys, at_boot, fabric, awaited
):
    def fail(name):
        raise NodeError(name)

    monkeypatch.setenv("GPUNODE_FABRIC_IS_FIRST", fabric)
    monkeypatch.setattr(wait, "await_daemon", lambda _: fail("daemon"))
    monkeypatch.setattr(wait, "await_manager", lambda _: fail("manager"))
    wait.run(image, argparse.Namespace(timeout=0, at_boot=at_boot))
    said = capsys.readouterr().err.splitlines()
    assert said == [*(f"gpunode: {name}" for name in awaited), "There is no NVIDIA GPU to wait for."]
