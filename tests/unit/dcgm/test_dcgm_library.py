"""dcgm-exporter ends unless `ldconfig -p` lists libdcgm.so.4, and DCGM's package runs no ldconfig."""

import json
import shutil
import subprocess

import pytest

from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.base.host import Result
from plugins.module_utils.concerns.dcgm import apply, probe
from plugins.module_utils.concerns.dcgm import catalog as dcgm
from plugins.module_utils.system.systemd.probe.unit_files import Units

LDCONFIG = shutil.which("ldconfig", path="/usr/sbin:/sbin")
pytestmark = pytest.mark.skipif(not LDCONFIG or not shutil.which("gcc"), reason="needs ldconfig and gcc")


@pytest.fixture
def installed(live):
    """The real ldconfig works on the tree."""

    def run(argv, *_):
        live.calls.append(argv)
        done = subprocess.run([LDCONFIG, "-r", live.root], capture_output=True, text=True, check=False)
        return Result(done.returncode, done.stdout, done.stderr)

    live.put("/etc/ld.so.conf", "/usr/lib/dcgm\n")
    live.put(dcgm.RECORD, json.dumps({"schema": 1, "exporter": True, "complete": True}))
    live.make_directory("/usr/lib/dcgm")
    library = f"{live.root}/usr/lib/dcgm/libdcgm.so.4"
    subprocess.run(["gcc", "-shared", "-Wl,-soname,libdcgm.so.4", "-o", library, "-xc", "/dev/null"], check=True)
    live.run = run
    return live


def test_work_is_left_until_the_cache_has_the_library(installed):
    assert probe.probe(installed, Units(installed)).library_uncached
    assert apply.cache_library(installed) == ["ldconfig"]
    assert not probe.probe(installed, Units(installed)).library_uncached
    assert (apply.cache_library(installed), len(installed.calls)) == ([], 1)


def test_a_library_that_ldconfig_does_not_find_fails_the_run(installed):
    installed.put("/etc/ld.so.conf")
    with pytest.raises(NodeError, match=r"libdcgm\.so\.4"):
        apply.cache_library(installed)
