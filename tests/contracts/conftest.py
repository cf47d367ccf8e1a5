"""Every test here runs against the lab's stand-in, and against the real program where one is on the PATH."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from plugins.module_utils.base.host import Host
from plugins.module_utils.base.text import is_before
from tests.contracts import driver_root
from tests.unit.builders import CHECKOUT

STAND_IN = str(CHECKOUT / "tests/lab/node/bin/nvidia-ctk")
STAND_IN_VERSIONS = ("1.18.0", "1.19.1", "1.20.0")
if sys.version_info < (3, 11):  # the stand-in needs tomllib
    collect_ignore_glob = ["test_*.py"]


@dataclass(frozen=True)
class Ctk:
    """One nvidia-ctk."""

    argv: tuple[str, ...]
    version: str

    def __call__(self, *words, env=None):
        return Host().run([*self.argv, *map(str, words)], env=env)

    def is_before(self, version):
        return is_before(self.version, version)


def programs():
    for version in STAND_IN_VERSIONS:
        yield pytest.param(Ctk((sys.executable, "-IB", STAND_IN, version), version), id=f"stand-in-{version}")
    found = (shutil.which("nvidia-ctk", path=each) for each in os.get_exec_path())
    for path in sorted({Path(each).resolve() for each in found if each}):
        version = re.search(r"version (\S+)", subprocess.check_output([path, "--version"], text=True))[1]
        if not is_before(version, STAND_IN_VERSIONS[0]):
            yield pytest.param(Ctk((str(path),), version), id=f"real-{version}")


@pytest.fixture(params=list(programs()))
def ctk(request):
    return request.param


@pytest.fixture(scope="session")
def nvml(tmp_path_factory):
    return driver_root.build_nvml(tmp_path_factory.mktemp("nvml"))


@pytest.fixture
def driver(tmp_path, nvml, monkeypatch):
    """A driver root with two GPUs. LAB_GPUS says what state they are in."""
    if os.geteuid():
        pytest.skip("only root can make device nodes")
    monkeypatch.setenv("LAB_GPUS", "ww")
    return driver_root.make(tmp_path / "driver", nvml)
