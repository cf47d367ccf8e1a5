from dataclasses import replace

import pytest

from plugins.module_utils.base.layout import MANAGED_MARK
from plugins.module_utils.concerns.fabric import probe as fabric
from plugins.module_utils.concerns.fabric.state import FabricUnit
from plugins.module_utils.system.gpus.probe import hardware, pci
from plugins.module_utils.system.packages.state import Package, Platform
from plugins.module_utils.system.systemd.probe.unit_files import Units
from tests.unit.builders import ETC, KERNEL, LIB, gpu
from tests.unit.fabrics import IMEX_UNIT, MANAGER_UNIT

PROGRAM = "/usr/bin/nv-fabricmanager"


def probe(host, **packages):
    platform = Platform(packages={name: Package(version) for name, version in packages.items()})
    return fabric.probe(host, replace(hardware.gather_facts(host), platform=platform), Units(host))


@pytest.mark.parametrize(
    ("program", "packages", "library", "expected"),
    [
        (b"", {"nvidia-fabricmanager-570": "570.133.20-1"}, "", "570.133.20"),
        (b"", {"nvidia-fabric-manager": "3:535.183.06-1.el9"}, "", "535.183.06"),
        (b"", {"nvidia-fabricmanager": "580.105.08-0ubuntu0.24.04.1"}, "620.70.06", "580.105.08"),
        (b"", {"nvidia-fabricmanager": "620-1", "nvidia-fabricmanager-direct": "2.0.0"}, "620.70.06", "620.70.06"),
        (b"", {"nvidia-fabricmanager-dev": "580.105.08-1"}, "", ""),
        (b"\0" + b"127.0.0.1\0" + b"580.105.08\0v 535.1\0", {}, "620.70.06", "580.105.08"),
        (b"\0" + b"580.105.08\0" + b"450.80.02\0", {}, "", ""),
    ],
)
def test_the_version_of_an_image_is_read_and_nothing_is_run(image, program, packages, library, expected):
    image.put(PROGRAM, program)
    if library:
        image.library("/usr/lib64", library, "libnvidia-fmdrv")
    assert probe(image, **packages).installed == {"manager": expected}
    assert image.calls == []


@pytest.mark.parametrize(("says", "expected"), [("580.105.08", "580.105.08"), ("2.0.0", "620.70.06")])
def test_a_live_program_is_asked(live, says, expected):
    live.put(PROGRAM)
    live.library(version="620.70.06", name="libnvidia-fmdrv")
    live.answer("--version", f"Fabric Manager version is : {says}\n")
    assert probe(live, **{"nvidia-fabricmanager": "570.133.20-1"}).installed == {"manager": expected}


def test_a_library_or_a_package_alone_is_no_installation(image):
    image.library(version="620.70.06", name="libnvidia-imex")
    assert probe(image, **{"nvidia-imex": "580.105.08-1"}).installed == {}


@pytest.mark.parametrize(("gpus", "count"), [(["2901"], 1), ([], 1), (["2330"], 0)])
def test_bridges(image, gpus, count):
    for address, vendor, mark in (("a", "15b3", b"SMDL=SW_MNG"), ("b", "15b3", b"MODL=CX7"), ("c", "8086", b"SW_MNG")):
        image.pci(address, "1021", "020700", vendor)
        image.put(f"/sys/devices/pci0/{address}/vpd", b"\x82\xff\x90" + mark)
    assert [each.address for each in pci.nvlink5_bridges(image, [gpu(each) for each in gpus])] == ["a"] * count


def test_units_and_ib_umad(image):
    image.service(MANAGER_UNIT, "Type=forking", LIB)
    image.put(f"{ETC}/{MANAGER_UNIT}.d/50-gpunode-fabric.conf", f"{MANAGED_MARK}\n[Service]\nTimeoutStartSec=720\n")
    image.link(f"{ETC}/{IMEX_UNIT}", "/dev/null")
    image.put("/opt/nvidia/nvlsm/sbin/nvlsm")
    image.kernel(KERNEL, "kernel/core/ib_umad.ko.zst")
    image.kernel("6.1.0", "kernel/core/ib_core.ko.zst")
    found = probe(image)
    manager = FabricUnit(f"{LIB}/{MANAGER_UNIT}", gated=True)
    assert found.units == {"manager": manager, "imex": FabricUnit(masked=True)}
    assert found.umad_kernels == (KERNEL,)


@pytest.mark.parametrize(
    ("cgroup", "argument", "elsewhere"),
    [
        ("/site.service", "-c", True),
        (f"/system.slice/{MANAGER_UNIT}", "-c", False),
        ("/ssh.service", "--version", False),
    ],
)
def test_a_manager_outside_its_unit(live, cgroup, argument, elsewhere):
    live.pci("a", "22a3", "068000")
    live.process(7, f"0::{cgroup}", (PROGRAM, argument), "nv-fabricmanage")
    assert probe(live).manager_elsewhere == (cgroup if elsewhere else "")


@pytest.mark.parametrize(
    ("unit", "nodes", "lacks"),
    [
        ("ExecStart=/usr/bin/nvidia-imex", "", "/etc/nvidia-imex/nodes_config.cfg"),
        ("ExecStart=/usr/bin/nvidia-imex -c /site.cfg", "# none yet\n\n", "/nodes"),
        ("ExecStart=/usr/bin/nvidia-imex -c /site.cfg", "# rack 1\n10.0.0.1\n", ""),
        ("ExecStart=/usr/bin/nvidia-imex -c $CONFIG", "", ""),
        ("ExecStartPre=/write-the-list\nExecStart=/usr/bin/nvidia-imex", "", ""),
    ],
)
def test_the_list_of_imex_nodes(image, unit, nodes, lacks):
    image.put("/usr/bin/nvidia-imex")
    image.service(IMEX_UNIT, unit)
    image.put("/site.cfg", "IMEX_NODE_CONFIG_FILE=/nodes\n")
    image.put("/nodes", nodes)
    assert probe(image).imex_lacks == lacks
