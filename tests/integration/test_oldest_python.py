"""The whole core loads on Python 3.8, with its standard library alone. `make release` runs the unit tests there."""

import pytest

from plugins.plugin_utils import command
from tests.lab.shell import run
from tests.release import environments

IMPORT_ALL = """
import importlib, pkgutil, sys
sys.path.insert(0, sys.argv[1])
import gpunode
for each in pkgutil.walk_packages(gpunode.__path__, "gpunode."):
    if not each.name.startswith("gpunode.ansible_"):
        print(importlib.import_module(each.name).__name__)
"""


@pytest.mark.quick
def test_every_part_of_the_command_imports(tmp_path):
    (tmp_path / "gpunode").write_bytes(command.build())
    imported = run(environments.python("3.8"), "-I", "-S", "-c", IMPORT_ALL, tmp_path / "gpunode").split()
    assert {"gpunode.cli.main", "gpunode.registry.concerns", "gpunode.concerns.mig.apply"} <= set(imported)
