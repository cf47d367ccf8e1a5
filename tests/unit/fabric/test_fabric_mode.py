"""fabricmanager.cfg's FABRIC_MODE. NVIDIA/gpu-driver-container pull request 909 has what mode 1 does to the GPUs."""

import pytest

from plugins.module_utils.base import causes
from plugins.module_utils.base.setting import Setting
from plugins.module_utils.concerns.fabric import checks
from plugins.module_utils.concerns.fabric.probe import fabric_mode
from plugins.module_utils.concerns.health.state import Attempt, CudaRun, Health
from plugins.module_utils.system.gpus.catalog.fabric import MANAGER_CONFIG
from plugins.module_utils.system.systemd.probe.unit_files import Units
from plugins.module_utils.workflows.doctor import diagnose
from tests.unit.builders import changed
from tests.unit.fabrics import H100, MANAGER_UNIT, reporting

SHARED = {"mode": Setting(MANAGER_CONFIG, 3, "FABRIC_MODE", "1")}
WAITING = reporting("In Progress", "")


@pytest.mark.parametrize(
    ("command", "file"),
    [
        ("/usr/bin/nvidia-fabricmanager-start.sh --mode start", MANAGER_CONFIG),
        ("/usr/bin/nv-fabricmanager -c /etc/fm.cfg", "/etc/fm.cfg"),
    ],
)
def test_the_mode_is_read_from_the_file_in_use(image, command, file):
    image.service(MANAGER_UNIT, f"ExecStart={command}")
    image.put(file, "#FABRIC_MODE=2\r\nFABRIC_MODE_RESTART=0\r\nFABRIC_MODE=1\r\n")
    assert fabric_mode(image, Units(image).get(MANAGER_UNIT)) == Setting(file, 3, "FABRIC_MODE", "1")


def test_it_is_the_cause_of_gpus_that_do_not_join():
    found = causes.leading(diagnose.diagnose(changed(H100, smi=WAITING, fabric=SHARED)))
    assert [each.id for each in found if each.status == "fail"] == [checks.shared.id]


def test_a_gpu_with_no_fabric_state_shows_it_by_cudas_error():
    refused = Health(cuda=CudaRun("", (Attempt("", "error", "cuInit", 802),)))
    assert checks.shared(changed(H100, smi=reporting("", ""), fabric=SHARED, health=refused)).status == "fail"


@pytest.mark.parametrize("state", [changed(H100, fabric=SHARED), changed(H100, smi=WAITING)])
def test_active_partitions_and_the_usual_mode_are_not_blamed(state):
    assert checks.shared(state).status != "fail"


@pytest.mark.parametrize("mended", [H100, changed(H100, fabric=SHARED)], ids=["mode 0", "partitions activated"])
def test_a_mended_node_passes_since_a_skip_would_keep_slurms_drain(mended):
    assert checks.shared(mended).status == "pass"


def test_without_cuda_a_gpu_with_no_fabric_state_cannot_be_judged():
    assert checks.shared(changed(H100, smi=reporting("", ""), fabric=SHARED)).status == "skip"
