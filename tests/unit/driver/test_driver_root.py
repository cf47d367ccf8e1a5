"""A driver under a root of its own, with no shell in it and nothing of it on PATH."""

from dataclasses import replace

import pytest

from plugins.module_utils.base.setting import Setting
from plugins.module_utils.concerns.fabric import checks as fabric
from plugins.module_utils.concerns.toolkit import plan as toolkit_plan
from plugins.module_utils.concerns.toolkit.checks import consumers
from plugins.module_utils.concerns.toolkit.state import Engine, ToolkitConfig
from plugins.module_utils.node_state import Setup
from plugins.module_utils.system.gpus.probe import driver, smi
from plugins.module_utils.workflows.doctor import diagnose
from plugins.module_utils.workflows.doctor.probe import full_probe
from tests.unit.builders import HEALTHY, changed, gpu, role_variables

GKE, OPERATOR = "/home/kubernetes/bin/nvidia", "/run/nvidia/driver"
PROGRAMS = ("nvidia-smi", "nvidia-persistenced", "nvidia-cuda-mps-control", "nvidia-cuda-mps-server")
ON_GKE = changed(
    HEALTHY,
    driver={"root": GKE, "library_directory": f"{GKE}/lib64", "programs": {"nvidia-smi": f"{GKE}/bin/nvidia-smi"}},
)


@pytest.mark.parametrize("given", ["", GKE, f"{GKE}/", f"{GKE}//"])
def test_programs_and_libraries_are_found_in_bin_and_lib64(live, given):
    live.library(f"{GKE}/lib64")
    for name in PROGRAMS:
        live.put(f"{GKE}/bin/{name}")
    found = driver.probe(live, given)
    assert (found.root, found.programs) == (GKE, {name: f"{GKE}/bin/{name}" for name in PROGRAMS})
    assert found.environment == {"LD_LIBRARY_PATH": f"{GKE}/lib64"}


def test_the_fleets_doctor_takes_the_saved_root_as_the_command_does(live):
    live.library("/opt/nvidia/lib64")
    live.put("/etc/gpunode/node.json", '{"schema": 1, "driver_root": "/opt/nvidia"}')
    found = full_probe.diagnose(live, "", image=False, cuda=False, facts=True)
    assert found["ansible_facts"]["gpunode"]["driver"]["root"] == "/opt/nvidia"


def test_a_driver_containers_own_c_library_is_kept_from_programs_on_the_host(live):
    live.library(f"{OPERATOR}/usr/lib64")
    for path in (
        f"{OPERATOR}/usr/lib64/libc.so.6",
        f"{OPERATOR}/usr/bin/nvidia-smi",
        "/usr/lib/x86_64-linux-gnu/libc.so.6",
    ):
        live.put(path)
    smi.call(live, driver.probe(live), ["-L"])
    assert live.calls[-1].env == {"LD_LIBRARY_PATH": f"/usr/lib/x86_64-linux-gnu:{OPERATOR}/usr/lib64"}


def test_a_fix_names_nvidia_smi_so_that_it_runs():
    def fix(state):
        off = changed(state, smi={"gpus": tuple(replace(each, persistence=False) for each in state.smi.gpus)})
        return next(each.fix for each in diagnose.diagnose(off) if each.id == "persistenced.mode_off")

    assert fix(HEALTHY) == "Run `nvidia-smi -pm 1`."
    assert fix(ON_GKE) == f"Run `LD_LIBRARY_PATH={GKE}/lib64 {GKE}/bin/nvidia-smi -pm 1`."


def test_a_fabric_manager_on_the_host_is_checked_and_none_is_asked_for():
    switched = changed(ON_GKE, nvswitches=(gpu("22a3", slot="20"),))
    assert fabric.needed(switched) == []
    own = replace(switched, fabric=replace(switched.fabric, installed={"manager": switched.driver.library_version}))
    assert fabric.manager(own).status == "fail"


def test_the_toolkit_is_told_the_root_unless_the_user_names_one():
    def options(state, **given):
        variables = role_variables("nvidia_container_toolkit_", engines=["docker"], **given)
        return toolkit_plan.plan(changed(state, toolkit={"ctk": "/usr/bin/nvidia-ctk"}), variables).options

    assert options(HEALTHY) == []
    assert options(ON_GKE) == [f"nvidia-container-cli.root={GKE}"]
    assert options(ON_GKE, config={"nvidia-container-cli.root": "/x"}) == ["nvidia-container-cli.root=/x"]


def test_a_runtime_that_was_not_told_the_root_is_a_warning():
    file = "/etc/nvidia-container-runtime/config.toml"

    def status(state, *settings):
        engines = {"containerd": Engine("containerd", runtime_configured=True)}
        setup = Setup(toolkit=ToolkitConfig(file, settings))
        return consumers.config_paths(replace(state, engine_details=engines, setup=setup)).status

    assert [status(HEALTHY), status(ON_GKE), status(ON_GKE, Setting(file, 1, "root", GKE))] == ["pass", "warn", "pass"]
