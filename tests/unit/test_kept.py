"""A variable that a run leaves out keeps what an earlier run was told, and undoing is asked for."""

import json
from dataclasses import asdict, replace
from datetime import date

import pytest

from plugins.module_utils.actions import files
from plugins.module_utils.catalog import dcgm, driver_files, kept, layout
from plugins.module_utils.catalog.engines import KINDS
from plugins.module_utils.catalog.packages import TOOLKIT_PACKAGES
from plugins.module_utils.catalog.toolkit import APT_REPOSITORY
from plugins.module_utils.checks import cdi as cdi_checks
from plugins.module_utils.errors import NodeError
from plugins.module_utils.plans import kept as kept_plans
from plugins.module_utils.plans.toolkit import packages
from plugins.module_utils.probes import engines, parts, peermem, systemd
from plugins.module_utils.probes import kept as kept_probe
from plugins.module_utils.probes.unit_files import Units
from plugins.module_utils.redact import scrubbed
from plugins.module_utils.state.services import Engine
from plugins.module_utils.state.system import AptSource, Package, Record
from plugins.plugin_utils import planning, rendering
from plugins.plugin_utils.concerns import ROLE_OF
from tests.unit.builders import DEFAULTS, HEALTHY, VERSION, changed

NOT_KEPT = {name: DEFAULTS[name] for name in DEFAULTS.keys() - {n for r in ROLE_OF.values() for n in kept.variables(r)}}
CONCERNS = ("modules", "boot", "persistenced", "fabric", "settings", "mps", "gres", "dcgm")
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
PARTS = {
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
PROGRAMS = {name: f"/usr/bin/{name}" for name in ("nvidia-cuda-mps-control", "nvidia-cuda-mps-server")}
BASE = changed(
    HEALTHY,
    platform={"architecture": "x86_64"},
    driver={"programs": {**HEALTHY.driver.programs, **PROGRAMS}},
    mps=dict(zip(("control", "server"), PROGRAMS.values())),
)


class Node:
    """Plans as the roles do, from what the probes find, and writes the planned files."""

    def __init__(self, host, state=BASE):
        self.host, self.state = host, state

    def planner(self, variables):
        own = systemd.probe(self.host, Units(self.host), ())
        seen = {name: getattr(own, name) for name in ("own_units", "consumers", "metrics_file")}
        state = replace(
            changed(self.state, systemd=seen), parts=parts.probe(self.host), peermem=peermem.probe(self.host)
        )
        facts = json.loads(json.dumps({**asdict(state), "kept": kept_probe.probe(self.host)}))
        return planning.Planner({"ansible_facts": {"gpunode": facts}, **variables}, lambda value: value)

    def plans(self, concerns=CONCERNS, **variables):
        planner, passed = self.planner(variables), {**NOT_KEPT, "gpunode_mode": "image"}
        passed.update({name: variables[name] for name in NOT_KEPT if name in variables})
        node = planner.plan("node", passed)
        return {"node": node, **{each: planner.plan(each, {**passed, **node["shared"]}) for each in concerns}}

    def run(self, concerns=CONCERNS, **variables):
        """The paths that changed."""
        planned = [file for plan in self.plans(concerns, **variables).values() for file in plan["files"]]
        filled = (rendering.filled(each) for each in planned if "command" not in each)
        entries = [
            files.Entry(each["path"], each.get("content", "").encode() or None, each.get("link", "")) for each in filled
        ]
        return {wanted.path for _, wanted in files.converge(self.host, entries, check_mode=False)}

    def forget(self):
        """As release 1.0.0 left a node."""
        for path in self.host.paths("/etc/gpunode", "*.variables.json"):
            self.host.remove(path)

    def wish(self, part):
        return parts.wish(self.host, part)


@pytest.fixture
def node(image):
    return Node(image)


@pytest.fixture
def told(node):
    node.run(**SHARED, **FILES, **PARTS)
    return node


def without_records(paths):
    return {path for path in paths if not path.endswith(".variables.json")}


def test_a_bare_run_changes_nothing(told):
    assert 'NVreg_EnableMSI=0 NVreg_RegistryDwords="A=1; B=2"' in told.host.read(layout.MODPROBE_CONFIG)
    assert told.run() == set()


@pytest.mark.parametrize("name", [*SHARED, *FILES, *PARTS])
def test_leaving_one_variable_out_changes_nothing(told, name):
    assert told.run(**{key: value for key, value in {**SHARED, **FILES, **PARTS}.items() if key != name}) == set()


@pytest.mark.parametrize("recorded", [True, False])
@pytest.mark.parametrize("name", [*FILES, *PARTS])
def test_giving_one_variable_again_changes_nothing(node, name, recorded):
    node.run(**FILES, **PARTS)
    if not recorded:
        node.forget()
    assert without_records(node.run(**{name: {**FILES, **PARTS}[name]})) == set()


def test_a_node_without_records_keeps_what_its_files_show(node):
    node.run(gpunode_consumers=["docker", "slurmd", "apple"], gpunode_driver_root="/opt/driver", **FILES, **PARTS)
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
    assert told.wish("settings") == {"per_gpu": [{"gpus": ["0"], "power_limit": "65", "ecc": "on"}]}
    told.run(nvidia_settings_ecc="")
    assert told.wish("settings") == {"per_gpu": [{"gpus": ["0"], "power_limit": "65"}]}
    told.run(nvidia_settings_power_limit="")
    assert told.wish("settings") == {}


def test_a_part_that_was_removed_starts_afresh(told):
    roles = ("nvidia_settings", "nvidia_mps", "slurm_gres", "nvidia_dcgm")
    told.run(**{f"{role}_enabled": False for role in roles})
    assert not [name for name in told.host.names("/etc/gpunode") if name.startswith(roles)]
    told.run(nvidia_settings_ecc="off", nvidia_mps_enabled=True)
    assert told.wish("settings") == {"per_gpu": [{"gpus": ["all"], "ecc": "off"}]}
    assert told.wish("mps")["active_thread_percentage"] == 100


def test_a_refusal_says_which_value_is_from_an_earlier_run(node):
    node.run(nvidia_dcgm_exporter=True, nvidia_dcgm_exporter_listen=7000)
    with pytest.raises(NodeError, match=r'exporter_listen is "127\S+:7000" from an earlier run\. To undo that, set'):
        node.run(nvidia_dcgm_listen=7000)


def test_the_toolkit_keeps_its_limits_but_no_consent(node):
    def plan(**variables):
        named = {f"nvidia_container_toolkit_{name}": value for name, value in variables.items()}
        node.run(["toolkit"], **named)
        return node.plans(["toolkit"])["toolkit"]

    bare = plan(engines=[], cdi=False, default_runtime=True, restart="always", docker_settings={"password": "S3cret"})
    assert (bare["engines"], bare["cdi"]["wanted"], bare["default_runtime"]) == ([], False, True)
    saved = node.host.read(kept.record_path(kept.TOOLKIT))
    assert "always" not in saved
    assert "S3cret" not in saved


def test_the_switches_of_nvidias_roles_are_kept_as_ours(node):
    def restart(**old):
        passed = {**NOT_KEPT, **node.plans([])["node"]["shared"], "image": False, "legacy": old}
        planned = node.planner({}).plan("toolkit", passed)
        for each in planned["files"]:
            node.host.put(each["path"], each["content"])
        return planned["restart"]

    assert restart(nvidia_docker_skip_docker_restart="yes") == restart() == "never"
    assert restart(nvidia_docker_skip_docker_restart=False) == restart() == "when_idle"


def wants_cdi(host, managed=True, configured=True):
    docker = {"docker": Engine("docker", runtime_configured=configured)}
    state = changed(BASE, toolkit={"managed": managed, "ctk": "/usr/bin/nvidia-ctk"}, engine_details=docker)
    return Node(host, state).plans(["toolkit"])["toolkit"]["cdi"]["wanted"]


def test_a_toolkit_without_a_record_stays_without_cdi_if_it_was_installed_so(image):
    assert (wants_cdi(image), wants_cdi(image, managed=False)) == (False, True)


def test_a_provisioned_node_without_a_record_stays_without_cdi_if_it_has_no_engine(node):
    node.run(["boot"])
    node.forget()
    assert not wants_cdi(node.host, configured=False)


def test_a_first_run_that_stopped_after_the_toolkits_packages_has_not_turned_cdi_off(node):
    assert wants_cdi(node.host, configured=False)
    node.run(["boot"])
    assert wants_cdi(node.host)


@pytest.mark.parametrize(
    ("named", "left_alone"),
    [
        ([], set(KINDS)),
        ("", set(KINDS)),
        ("Docker, cri-o", set(KINDS) - {"docker", "crio"}),
        (["auto"], set()),
        (["k3s", "AUTO"], set()),
    ],
)
def test_the_doctor_learns_which_engines_were_left_out(node, named, left_alone):
    assert engines.toolkit(node.host).left_alone == ()
    node.run(["toolkit"], nvidia_container_toolkit_engines=named)
    assert set(engines.toolkit(node.host).left_alone) == left_alone


@pytest.mark.parametrize("held", [True, False])
def test_a_toolkit_without_a_record_stays_below_the_floor_if_we_hold_it_there(image, held):
    installed = dict.fromkeys(TOOLKIT_PACKAGES, Package("1.17.8-1", held=held))
    state = changed(BASE, toolkit={"managed": True, "version": "1.17.8"}, platform={"packages": installed})
    assert bool(Node(image, state).plans(["toolkit"])["toolkit"]["install"]) != held


@pytest.mark.parametrize("unfinished", [True, False])
def test_a_dcgm_without_a_record_stays_without_its_proprietary_packages(image, unfinished):
    found = {"managed": True, "unfinished": unfinished}
    node = Node(image, changed(BASE, dcgm=found, platform={"packages": {dcgm.CORE: Package("1:4.5.2-1")}}))
    node.run(["dcgm"], nvidia_dcgm_enabled=True, nvidia_dcgm_proprietary=False)
    node.forget()
    assert node.plans(["dcgm"], nvidia_dcgm_version="latest")["dcgm"]["install"]["proprietary"] == unfinished


@pytest.mark.parametrize(("cdi", "status"), [("No", "skip"), (True, "warn")])
def test_the_doctor_asks_for_no_cdi_spec_where_none_is_wanted(node, cdi, status):
    node.run(["toolkit"], nvidia_container_toolkit_cdi=cdi)
    toolkit = replace(engines.toolkit(node.host), ctk="/usr/bin/nvidia-ctk")
    state = replace(changed(HEALTHY, cdi={"refresh_enabled": True}), toolkit=toolkit)
    assert cdi_checks.spec(state).status == status


def test_a_damaged_record_leaves_no_engine_out(image):
    image.put(kept.record_path(kept.TOOLKIT), "{")
    assert engines.toolkit(image).left_alone == ()


def test_the_toolkit_keeps_a_mirror_whose_address_has_a_token(image):
    def with_source(url):
        return changed(BASE, apt_sources=(AptSource(APT_REPOSITORY, f"{url}/stable/deb/$(ARCH)", "/"),))

    mirror = "https://mirror.example/Zq81kXw0Pb77aLmn"
    planned = Node(image, with_source(scrubbed(mirror))).plans(["toolkit"], nvidia_container_toolkit_version="latest")
    found = packages.repositories(with_source(mirror), packages.Want(**planned["toolkit"]["install"]))
    assert f"URIs: {mirror}/stable/deb/" in found.files[APT_REPOSITORY]


OURS = changed(BASE, platform={"record": Record("distro", VERSION, "proprietary", complete=True)})
BUILD = {
    "nvidia_driver_hold_kernel": True,
    "nvidia_driver_graphics": True,
    "nvidia_driver_packages": ["nvidia-driver-550"],
    "nvidia_driver_signing_key": "/root/mok.key",
    "nvidia_driver_signing_certificate": "/root/mok.der",
    "nvidia_driver_repository_url": "https://mirror.example/cuda",
}


def driver_variables(node, **variables):
    return node.plans(["driver"], **variables)["driver"]["variables"]


def test_the_driver_keeps_how_it_was_built(image):
    node = Node(image, OURS)
    node.run(["driver", "fabric"], nvidia_fabric_enabled=False, **BUILD)
    assert {**BUILD, "nvidia_fabric_enabled": False}.items() <= driver_variables(node).items()
    assert driver_variables(node, nvidia_driver_branch=550)["nvidia_driver_packages"]
    assert driver_variables(node, nvidia_driver_module_type="open")["nvidia_driver_packages"] == []
    someone_elses = driver_variables(Node(image, BASE))
    assert someone_elses["nvidia_driver_hold_kernel"] is False
    assert someone_elses["nvidia_driver_repository_url"] == "https://mirror.example/cuda"


@pytest.mark.parametrize(
    ("asked", "stay"), [({"branch": "R550"}, True), ({"version": "550.999.01"}, True), ({"branch": "lts"}, False)]
)
def test_the_drivers_packages_stay_within_their_branch(image, asked, stay):
    node = Node(image, OURS)
    node.run(["driver"], **BUILD)
    given = {f"nvidia_driver_{name}": value for name, value in asked.items()}
    earlier = kept_plans.earlier(kept.DRIVER, OURS, kept_probe.probe(image), given, planning.defaults(kept.DRIVER))
    assert ("nvidia_driver_packages" in earlier) == stay


@pytest.mark.parametrize("recorded", [True, False])
def test_a_run_that_leaves_the_driver_alone_forgets_nothing_of_it(image, recorded):
    record = replace(OURS.platform.record, holds_kernel=not recorded)
    node = Node(image, changed(OURS, platform={"record": record}))
    if recorded:
        node.run(["driver"], nvidia_driver_hold_kernel=True)
    node.run(["driver"], nvidia_driver_source="existing")
    assert driver_variables(node)["nvidia_driver_hold_kernel"] is True


def test_a_driver_without_a_record_keeps_its_hold_its_key_and_its_mirror(image):
    image.put(driver_files.SIGNING_CONFIG, "mok_signing_key=/root/mok.key\nmok_certificate=/root/mok.der\n")
    record = replace(OURS.platform.record, holds_kernel=True, certificate="/root/mok.der")
    source = AptSource(driver_files.APT_REPOSITORY, "https://mirror.example/cuda/debian13/x86_64", "/")
    found = driver_variables(Node(image, changed(OURS, platform={"record": record}, apt_sources=(source,))))
    for name in ("hold_kernel", "signing_key", "signing_certificate", "repository_url"):
        assert found[f"nvidia_driver_{name}"] == BUILD[f"nvidia_driver_{name}"]


@pytest.mark.parametrize(
    ("more", "held"),
    [
        ({}, True),
        ({"gpunode_mode": "live"}, False),
        ({"nvidia_driver_hold_kernel": False}, False),
        ({"image_seal_keep": "logs, Signing-Keys"}, False),
    ],
)
def test_an_image_that_loses_its_signing_key_holds_its_kernel(image, more, held):
    key = {name: value for name, value in BUILD.items() if "signing" in name}
    assert driver_variables(Node(image, OURS), **key, **more)["nvidia_driver_hold_kernel"] is held
    assert driver_variables(Node(image, OURS), **more)["nvidia_driver_hold_kernel"] is False


def test_no_record_holds_a_token(image):
    Node(image, OURS).run(["driver"], nvidia_driver_repository_url="https://mirror.example/Zq81kXw0Pb77aLmn/cuda")
    assert "Zq81" not in image.read(kept.record_path(kept.DRIVER))


def test_an_images_targets_do_not_bind_the_machine_that_boots_it(node):
    node.run([], gpunode_target_gpus=["V100"])
    assert node.plans([])["node"]["shared"]["target_gpus"] == []
    node.run([], gpunode_target_gpus=["T4"], gpunode_mode="live")
    assert node.plans([])["node"]["shared"]["target_gpus"] == ["1eb8"]


@pytest.mark.parametrize("text", ["", "[]", '{"schema": 2, "variables": {}}', '{"schema": 1, "variables": []}'])
def test_a_damaged_record_is_named(node, text):
    node.host.put(kept.record_path(kept.BOOT), text)
    with pytest.raises(NodeError, match=r"gpunode_boot\.variables\.json is damaged"):
        node.run()


ODD = (None, True, 7, -1, 1.5, "", "a=b", '{"a": 1}', "[1]", "[", "²", [], [None], [[1]], [{"a": 1}], {}, {"a": None})
ODD += ({1: 2}, {"a": [1]}, {"a": {"b": {1: None}}}, [{"gpus": {}}], [{"gpus": 0, "devices": [1]}], "9" * 5000)
ODD += ({date(2026, 1, 2): 1},)
ON = {"nvidia_mps_enabled": True, "nvidia_dcgm_enabled": True, "slurm_gres_enabled": True}


@pytest.mark.parametrize("concern", sorted(ROLE_OF.keys() - {"fabric_packages", "seal"}))
def test_no_value_ends_in_a_python_error(image, concern):
    node, crashes = Node(image, OURS), []
    shared = node.plans([])["node"]["shared"]
    for name in planning.options(ROLE_OF[concern]):
        for value in ODD:
            variables = {**ON, "text": "", name: value}
            try:
                node.planner(variables).plan(concern, {**NOT_KEPT, **shared, **variables})
            except NodeError as error:
                if "could not be planned" in str(error):
                    crashes.append(f"{name}={value!r:.30}: {error}")
    assert crashes == []
