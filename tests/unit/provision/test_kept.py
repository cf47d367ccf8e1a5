"""A variable that a run leaves out keeps what an earlier run was told, and undoing is asked for."""

import json
from datetime import date

import pytest

from plugins.module_utils.base import layout
from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.concerns.dcgm import catalog as dcgm
from plugins.module_utils.system.packages.state import Package
from plugins.module_utils.system.systemd.probe.unit_files import Units
from plugins.module_utils.workflows.provision.schedule import provisioned
from plugins.plugin_utils.options import options
from plugins.plugin_utils.planning import BY_NAME
from tests.unit.builders import changed
from tests.unit.provision.nodes import BASE, OURS, Node, record_path

SHARED = {"gpunode_consumers": ["zebra", "docker", "apple"], "gpunode_driver_root": "/opt/driver"}
FILES = {
    "nvidia_modules_options": {"NVreg_EnableMSI": "no", "NVreg_RegistryDwords": "A=1; B=2"},
    "nvidia_modules_uvm_options": {"uvm_disable_hmm": 1},
    "nvidia_modules_peermem": True,
    "gpunode_boot_ready_timeout": 45,
    "gpunode_boot_metrics_file": "/var/lib/metrics/gpu.prom",
    "gpunode_boot_metrics_interval": 60,
    "gpunode_boot_metrics_cuda": True,
}
OPTIONAL = {
    "nvidia_settings_gpus": [0],
    "nvidia_settings_power_limit": 60,
    "nvidia_settings_ecc": "on",
    "nvidia_mps_enabled": True,
    "nvidia_mps_gpus": [0],
    "nvidia_mps_active_thread_percentage": "50%",
    "nvidia_mps_pinned_memory_limit": {"all": "10Gi", 0: "none"},
    "nvidia_mps_pipe_directory": "/run/mps",
    "slurm_gres_path": "/etc/slurm/local.conf",
    "slurm_gres_type": "mine",
    "slurm_gres_cores": "numa",
    "slurm_gres_mps": 100,
    "nvidia_dcgm_listen": "127.0.0.1:5556",
    "nvidia_dcgm_exporter": True,
    "nvidia_dcgm_exporter_listen": "[::1]:9401",
    "nvidia_dcgm_exporter_counters": "/etc/counters.csv",
    "nvidia_dcgm_proprietary": False,
}


@pytest.fixture
def node(image):
    return Node(image)


@pytest.fixture
def told(node):
    node.run(**SHARED, **FILES, **OPTIONAL)
    return node


def without_records(paths):
    return {path for path in paths if not path.endswith(".variables.json")}


def test_a_bare_run_changes_nothing(told):
    assert 'NVreg_EnableMSI=0 NVreg_RegistryDwords="A=1; B=2"' in told.host.read(layout.MODPROBE_CONFIG)
    assert told.run() == set()


@pytest.mark.parametrize("name", [*SHARED, *FILES, *OPTIONAL])
def test_leaving_one_variable_out_changes_nothing(told, name):
    assert told.run(**{key: value for key, value in {**SHARED, **FILES, **OPTIONAL}.items() if key != name}) == set()


@pytest.mark.parametrize("recorded", [True, False])
@pytest.mark.parametrize("name", [*FILES, *OPTIONAL])
def test_giving_one_variable_again_changes_nothing(node, name, recorded):
    node.run(**FILES, **OPTIONAL)
    if not recorded:
        node.forget()
    assert without_records(node.run(**{name: {**FILES, **OPTIONAL}[name]})) == set()


def test_a_node_without_records_keeps_what_its_files_show(node):
    node.run(gpunode_consumers=["docker", "slurmd", "apple"], gpunode_driver_root="/opt/driver", **FILES, **OPTIONAL)
    node.forget()
    assert without_records(node.run()) == set()
    assert node.run() == set()


def test_a_bare_run_repairs_a_file_that_was_edited_or_lost(told):
    drop_in = f"{layout.UNIT_DIRECTORY}/zebra.service.d/{layout.CONSUMER_DROP_IN}"
    before = told.host.read(layout.MODPROBE_CONFIG)
    told.host.put(layout.MODPROBE_CONFIG, "options nvidia NVreg_Other=1\n")
    told.host.remove(drop_in)
    assert told.run() == {layout.MODPROBE_CONFIG, drop_in}
    assert told.host.read(layout.MODPROBE_CONFIG) == before


def test_an_empty_value_undoes_and_that_stays(told):
    told.run(nvidia_modules_options={}, gpunode_boot_metrics_file="", gpunode_driver_root="", gpunode_consumers=[])
    assert told.run() == set()
    assert "NVreg_" not in told.host.read(layout.MODPROBE_CONFIG)
    assert "uvm_disable_hmm=1" in told.host.read(layout.MODPROBE_CONFIG)
    assert not told.host.exists(f"{layout.UNIT_DIRECTORY}/{layout.METRICS_TIMER}")
    assert json.loads(told.host.read(layout.SETTINGS))["driver_root"] == ""
    assert Units(told.host).with_drop_in(layout.CONSUMER_DROP_IN) == []


def test_one_setting_changes_and_goes_without_the_others(told):
    told.run(nvidia_settings_power_limit=65)
    assert told.config("settings") == {"per_gpu": [{"gpus": ["0"], "power_limit": "65", "ecc": "on"}]}
    told.run(nvidia_settings_ecc="")
    assert told.config("settings") == {"per_gpu": [{"gpus": ["0"], "power_limit": "65"}]}
    told.run(nvidia_settings_power_limit="")
    assert told.config("settings") == {}


def test_an_optional_concern_that_was_removed_starts_afresh(told):
    roles = ("nvidia_settings", "nvidia_mps", "slurm_gres", "nvidia_dcgm")
    told.run(**{f"{role}_enabled": False for role in roles})
    assert not [name for name in told.host.names("/etc/gpunode") if name.startswith(roles)]
    told.run(nvidia_settings_ecc="off", nvidia_mps_enabled=True)
    assert told.config("settings") == {"per_gpu": [{"gpus": ["all"], "ecc": "off"}]}
    assert told.config("mps")["active_thread_percentage"] == 100


def test_a_refusal_says_which_value_is_from_an_earlier_run(node):
    node.run(nvidia_dcgm_exporter=True, nvidia_dcgm_exporter_listen=7000)
    with pytest.raises(NodeError, match=r'exporter_listen is "127\S+:7000" from an earlier run\. To undo that, set'):
        node.run(nvidia_dcgm_listen=7000)


@pytest.mark.parametrize("unfinished", [True, False])
def test_a_dcgm_without_a_record_stays_without_its_proprietary_packages(image, unfinished):
    found = {"managed": True, "unfinished": unfinished}
    node = Node(image, changed(BASE, dcgm=found, platform={"packages": {dcgm.CORE: Package("1:4.5.2-1")}}))
    node.run(["dcgm"], nvidia_dcgm_enabled=True, nvidia_dcgm_proprietary=False)
    node.forget()
    assert node.plans(["dcgm"], nvidia_dcgm_version="latest")["dcgm"]["install"]["proprietary"] == unfinished


def test_an_images_targets_do_not_bind_the_machine_that_boots_it(node):
    node.run([], gpunode_target_gpus=["V100"])
    assert node.plans([])["node"]["shared"]["target_gpus"] == []
    node.run([], gpunode_target_gpus=["T4"], gpunode_mode="live")
    assert node.plans([])["node"]["shared"]["target_gpus"] == ["1eb8"]


@pytest.mark.parametrize("text", ["", "[]", '{"schema": 2, "variables": {}}', '{"schema": 1, "variables": []}'])
def test_a_damaged_record_is_named(node, text):
    node.host.put(record_path("gpunode_boot"), text)
    with pytest.raises(NodeError, match=r"gpunode_boot\.variables\.json is damaged"):
        node.run()


ODD = (None, True, 7, -1, 1.5, "", "a=b", '{"a": 1}', "[1]", "[", "²", [], [None], [[1]], [{"a": 1}], {}, {"a": None})
ODD += ({1: 2}, {"a": [1]}, {"a": {"b": {1: None}}}, [{"gpus": {}}], [{"gpus": 0, "devices": [1]}], "9" * 5000)
ODD += ({date(2026, 1, 2): 1},)
ON = {"nvidia_mps_enabled": True, "nvidia_dcgm_enabled": True, "slurm_gres_enabled": True}


@pytest.mark.parametrize("concern", [BY_NAME["node"], *provisioned()], ids=lambda concern: concern.name)
def test_no_value_ends_in_a_python_error(image, concern):
    node, crashes = Node(image, OURS), []
    shared = node.plans([])["node"]["shared"]
    for name in options(concern.role):
        for value in ODD:
            try:
                node.planner({**ON, name: value}).plan(concern, shared)
            except NodeError as error:
                if "could not be planned" in str(error):
                    crashes.append(f"{name}={value!r:.30}: {error}")
    assert crashes == []
