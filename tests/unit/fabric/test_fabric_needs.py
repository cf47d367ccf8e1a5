import pytest

from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.system.gpus import fabric_needs
from plugins.module_utils.system.gpus.gpu_choice import target_gpus
from tests.unit.builders import BARE, changed, gpu, role_variables

MACHINES = {
    "t4": BARE,
    "one h100": changed(BARE, gpus=(gpu("2330"),)),
    "hgx h100": changed(BARE, gpus=(gpu("2330"),), nvswitches=(gpu("22a3"),)),
    "one b200": changed(BARE, gpus=(gpu("2901"),)),
    "hgx b200": changed(BARE, gpus=(gpu("2901"),), fabric={"bridges": (gpu("1021"),)}),
    "gb200": changed(BARE, gpus=(gpu("2941"),)),
}


@pytest.mark.parametrize(
    ("machine", "image", "targets", "enabled", "expected"),
    [
        ("t4", False, "", "auto", ""),
        ("one h100", False, "", "auto", ""),
        ("one b200", False, "", "auto", ""),
        ("hgx h100", False, "", "auto", "manager"),
        ("hgx b200", False, "", None, "manager nvlsm"),
        ("gb200", False, "", "Auto", "imex"),
        ("t4", False, "p4d", "auto", "manager"),
        ("hgx h100", True, "T4", "auto", ""),
        ("t4", True, "20f1,2331,GH200,V100", "auto", ""),
        ("t4", True, "H200", "auto", "manager"),
        ("t4", True, "GB300,B300,T4", "auto", "manager nvlsm imex"),
        ("t4", False, "", True, "manager"),
        ("gb200", False, "", "yes", "manager imex"),
        ("hgx b200", False, "A100", False, ""),
        ("hgx h100", False, "", "no", ""),
    ],
)
def test_components(machine, image, targets, enabled, expected):
    given = role_variables(image=image, target_gpus=target_gpus(targets), nvidia_fabric_enabled=enabled)
    assert fabric_needs.components(MACHINES[machine], given) == expected.split()


def test_an_unknown_value_is_refused():
    with pytest.raises(NodeError, match="nvidia_fabric_enabled is 'maybe'"):
        fabric_needs.components(BARE, role_variables(nvidia_fabric_enabled="maybe"))
