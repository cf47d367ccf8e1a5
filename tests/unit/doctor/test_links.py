"""A fault is folded under another only where the node's evidence links the two."""

from dataclasses import replace

import pytest

from plugins.module_utils.base import causes
from plugins.module_utils.concerns.health.state import Attempt, CudaRun, Event, Health, KernelLog
from plugins.module_utils.system.gpus.state import Condition, DeviceNode, SmiGpu
from plugins.module_utils.workflows.doctor import diagnose
from tests.unit.builders import HEALTHY, STOCK, changed, daemons, gpu, kernel, kernels, owner
from tests.unit.fabrics import B200, H100, reporting, unit

FIRST, SECOND = "0000:00:1e.0", "0000:00:2e.0"
READY = "gpunode-ready.service"
SOUND, LOST = Condition(), Condition(lost=True)
NO_UVM_NODE = (DeviceNode("/dev/nvidiactl", 195, 255), DeviceNode("/dev/nvidia-uvm", 508, 0, status="missing"))
NO_DAEMON = daemons(owner(STOCK, role="owner"))
UNLOADED = {"loaded_modules": (), "loaded_version": ""}


def xid(code, address=FIRST):
    return Event("xid", f"NVRM: Xid (PCI:{address[:-2]}): {code}, pid=7", address, code)


def seen(*events, cuda=0, on=""):
    ordered = tuple(replace(each, order=index) for index, each in enumerate(events))
    attempts = (Attempt(on, "error", "cuInit", cuda),) if cuda else ()
    return Health(KernelLog("", ordered), CudaRun("", attempts))


def two_gpus(first, second, **more):
    listed = (SmiGpu(FIRST, persistence=True, condition=first), SmiGpu(SECOND, persistence=True, condition=second))
    return changed(HEALTHY, gpus=(gpu(), gpu(slot="2e")), smi={"gpus": listed}, **more)


def failed(*units):
    return {"active": {**HEALTHY.systemd.active, **dict.fromkeys(units, "failed")}}


CASES = {
    "Fabric Manager was stopped, and an Xid came later": (
        changed(H100, fabric={"units": unit()}, health=seen(xid(119), cuda=802)),
        "health.xid fabric.not_running health.cuda_failed<fabric.not_running",
    ),
    "Fabric Manager was stopped, and a GPU is lost": (
        changed(H100, fabric={"units": unit()}, smi=reporting(condition=LOST)),
        "health.off_the_bus fabric.not_running",
    ),
    "Fabric Manager could not start for a lost GPU": (
        changed(H100, fabric={"units": unit(status="failed")}, smi=reporting("In Progress", "", condition=LOST)),
        "health.off_the_bus fabric.not_running<health.off_the_bus fabric.not_registered<health.off_the_bus",
    ),
    "the next kernel lacks ib_umad, and this one has it loaded": (
        changed(B200, fabric={"units": unit(), "umad_kernels": ()}),
        "fabric.no_ib_umad fabric.not_running",
    ),
    "a masked unit is nobody's effect": (
        changed(H100, fabric={"units": unit(masked=True), "installed": {"manager": "590.48.01"}}),
        "fabric.version_mismatch fabric.not_running",
    ),
    "CUDA's error is not the fabric's": (
        changed(H100, fabric={"units": unit()}, health=seen(cuda=3)),
        "fabric.not_running health.cuda_failed",
    ),
    "CUDA's error is a library's": (changed(HEALTHY, health=seen(xid(119), cuda=803)), "health.xid health.cuda_failed"),
    "CUDA fails on the GPU with the Xid": (
        two_gpus(SOUND, SOUND, health=seen(xid(119), cuda=999, on=FIRST)),
        "health.xid health.cuda_failed<health.xid",
    ),
    "CUDA fails on another GPU": (
        two_gpus(SOUND, SOUND, health=seen(xid(119), cuda=999, on=SECOND)),
        "health.xid health.cuda_failed",
    ),
    "a second GPU has memory errors too": (
        two_gpus(Condition(repairs_pending=("row",), uncorrectable=1), Condition(uncorrectable=2)),
        "health.remap_pending health.ecc_errors",
    ),
    "memory errors, and their Xid": (
        two_gpus(Condition(uncorrectable=2), SOUND, health=seen(xid(48))),
        "health.ecc_errors health.xid<health.ecc_errors",
    ),
    "memory errors, and an Xid about power": (
        two_gpus(Condition(uncorrectable=2), SOUND, health=seen(xid(54))),
        "health.ecc_errors health.xid",
    ),
    "one GPU falls, and its neighbour loses the link": (
        two_gpus(LOST, SOUND, health=seen(xid(79), xid(74, SECOND))),
        "health.off_the_bus health.xid<health.off_the_bus",
    ),
    "one GPU falls, after another's memory error": (
        two_gpus(LOST, SOUND, health=seen(xid(48, SECOND), xid(79))),
        "health.off_the_bus health.xid",
    ),
    "the daemon was killed, and a device node is missing": (
        changed(HEALTHY, devices=NO_UVM_NODE, persistenced=NO_DAEMON, systemd=failed(STOCK)),
        "devices.missing persistenced.not_running boot.failed_unit<persistenced.not_running",
    ),
    "the daemon was killed, and a GPU has an Xid": (
        changed(HEALTHY, persistenced=NO_DAEMON, systemd=failed(STOCK), health=seen(xid(119))),
        "health.xid persistenced.not_running boot.failed_unit<persistenced.not_running",
    ),
    "the wait has failed for the missing node": (
        changed(HEALTHY, devices=NO_UVM_NODE, systemd=failed(READY)),
        "devices.missing boot.failed_unit<devices.missing",
    ),
    "one of two failed units has no known cause": (
        changed(HEALTHY, persistenced=NO_DAEMON, systemd=failed(STOCK, READY)),
        "persistenced.not_running boot.failed_unit",
    ),
    "the target was stopped, and does not need the daemon": (
        changed(HEALTHY, persistenced=NO_DAEMON, systemd={"active": {STOCK: "failed"}}),
        "persistenced.not_running boot.failed_unit<persistenced.not_running boot.not_ready",
    ),
    "nvidia-smi does not need nvidia-uvm's node": (
        changed(HEALTHY, devices=NO_UVM_NODE, smi={"status": "timed_out", "gpus": ()}),
        "devices.missing health.smi_failed",
    ),
    "the next kernel has no module, and this one has": (
        changed(HEALTHY, kernels=kernels(kernel(), kernel("6.9.0", version=None)), driver=UNLOADED, devices=()),
        "driver.no_boot_module driver.not_loaded",
    ),
}


@pytest.mark.parametrize(("state", "expected"), CASES.values(), ids=CASES)
def test_what_is_folded(state, expected):
    found = [each for each in causes.arranged(diagnose.diagnose(state)) if each.status in ("warn", "fail")]
    assert {f"{each.id}<{each.caused_by}".rstrip("<") for each in found} == set(expected.split())
