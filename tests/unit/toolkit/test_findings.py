"""The doctor's findings on engines, the toolkit and CDI."""

import pytest

from plugins.module_utils.concerns.toolkit.catalog import REFRESH_SERVICE, SPEC
from plugins.module_utils.concerns.toolkit.state import Cdi, CdiSpec, Docker, Toolkit
from plugins.module_utils.system.packages.state import Package
from plugins.module_utils.workflows.doctor import diagnose, summary
from tests.unit.builders import HEALTHY, changed
from tests.unit.toolkit.files import engine

STORED = CdiSpec("/etc/cdi/nvidia.yaml")
MIXED = {"libnvidia-container1": Package("1.19.1-1"), "nvidia-container-toolkit": Package("1.20.0-1")}
CYCLE = {
    REFRESH_SERVICE: ("multi-user.target",),
    "multi-user.target": ("k3s.service",),
    "k3s.service": (REFRESH_SERVICE,),
}


def having(name="k3s", version="1.33.1", **fields):
    usual = {"unit": f"{name}.service", "inspected": True, "running": True, "runtime_configured": True}
    return {"engines": ("docker", name), "engine_details": {name: engine(name, version, **{**usual, **fields})}}


READY = changed(HEALTHY, **having(), toolkit={"ctk": "/usr/bin/nvidia-ctk"}, cdi=Cdi((CdiSpec(SPEC, "0.7.0"),), True))
FAULTS = [
    ("toolkit.docker_hook", "warn", {"toolkit": {"hook": ""}}, "runtime-hook"),
    ("toolkit.docker_hook", "warn", {"engines": ("docker-snap",), "docker": Docker()}, "snap"),
    ("toolkit.engine_config", "warn", having(runtime_configured=False), "last start"),
    ("toolkit.engine_config", "fail", having("containerd", config_error="version 4 higher"), "version 4 higher"),
    ("toolkit.engine_config", "fail", having("crio", ignored_files=("/etc/crio/conf.d/a",)), "/etc/crio/conf.d/a"),
    ("toolkit.engine_config", "fail", {"toolkit": Toolkit()}, "nvidia-container-runtime"),
    ("toolkit.engine_config", "fail", having("containerd", lost_program="/opt/gone"), "/opt/gone"),
    ("toolkit.engine_down", "warn", having(running=False, enabled=True), "k3s.service is inactive"),
    ("toolkit.engine_restart_due", "warn", having(restart_due=True), "k3s.service"),
    ("toolkit.version", "warn", {"toolkit": {"version": "1.19.0"}}, "1.19.0"),
    ("toolkit.version", "warn", {"platform": {"packages": MIXED}}, "libnvidia-container1 1.19.1-1"),
    ("toolkit.forward_compatibility", "warn", {"toolkit": {"version": "1.17.4"}}, "1.17.4"),
    ("toolkit.forward_compatibility", "warn", {"toolkit": {"compat_disabled_by": "mode"}}, "config.toml: mode"),
    ("toolkit.reload_risk", "warn", {"systemd": {"reload_would_break": ("docker-1.scope",)}}, "docker-1.scope"),
    ("cdi.spec", "fail", {"cdi": {"specs": ()}}, "/var/run/cdi"),
    ("cdi.spec", "warn", {"cdi": Cdi(refresh_enabled=True)}, "/var/run/cdi"),
    ("cdi.spec", "fail", {"cdi": {"specs": (CdiSpec(SPEC, missing=("/libEGL.so.580",)),)}}, "libEGL.so.580"),
    ("cdi.spec", "warn", {"cdi": {"specs": (CdiSpec(SPEC, outdated=True),)}}, SPEC),
    ("cdi.too_new", "fail", having("podman", "4.9.3"), "Podman 4.9.3 does not know additionalGids"),
    ("cdi.too_new", "warn", having("containerd", "1.7.15"), "0.7.0"),
    ("cdi.static_spec", "warn", {"cdi": {"specs": (STORED,)}}, STORED.path),
    ("cdi.static_spec", "warn", {"cdi": {"specs": (CdiSpec(SPEC), CdiSpec("/var/run/cdi/b.json"))}}, "b.json"),
    ("cdi.static_spec", "fail", {"cdi": {"specs": (STORED,)}, "live": False}, STORED.path),
    ("cdi.order", "fail", {"systemd": {"ordering": CYCLE}}, f"k3s.service is after {REFRESH_SERVICE}"),
    ("cdi.order", "warn", {"cdi": Cdi(refresh_enabled=True), "systemd": {"ordering": {"k3s.service": ()}}}, "k3s"),
]


def findings(state):
    return {each.id: each for each in diagnose.diagnose(state) if each.id.startswith(("toolkit.", "cdi."))}


def test_a_docker_whose_runtime_names_a_lost_program_fails():
    found = {each.id: each for each in diagnose.diagnose(changed(READY, docker={"lost_program": "/opt/gone"}))}
    assert (found["toolkit.docker_config"].status, found["toolkit.docker_config"].evidence[1]) == ("fail", "/opt/gone")


def test_a_ready_node_passes_each():
    assert {findings(READY)[name].status for name, *_ in FAULTS} == {"pass"}
    assert "pods need runtimeClassName: nvidia" in findings(READY)["toolkit.engine_config"].summary


@pytest.mark.parametrize(
    ("name", "status", "changes", "named"), FAULTS, ids=[f"{each[0]} {each[3]}" for each in FAULTS]
)
def test_a_fault_is_found_with_evidence_and_a_fix(name, status, changes, named):
    found = findings(changed(READY, **changes))[name]
    assert (found.status, named in " ".join(found.evidence), bool(found.fix)) == (status, True, True)


def test_a_missing_spec_is_not_blamed_while_the_driver_is_down():
    assert findings(changed(READY, cdi={"specs": ()}, driver={"loaded_modules": ()}))["cdi.spec"].status == "skip"


@pytest.mark.parametrize(
    ("fields", "status", "words"),
    [
        ({"default_runtime": "nvidia"}, "pass", "nvidia runtime, the default"),
        ({"runtime_configured": False, "only_for_docker": True}, "skip", "left as it is: only Docker uses it"),
        ({"runtime_configured": False, "cri_disabled": True}, "skip", "left as it is: CRI is disabled"),
        ({"runtime_configured": False, "inspected": False}, "skip", "settings not known"),
    ],
)
def test_an_engine_that_is_not_ours_or_not_seen_is_skipped_and_the_summary_says_why(fields, status, words):
    state = changed(READY, **having("containerd", "2.1.9", **fields))
    assert findings(state)["toolkit.engine_config"].status == status
    assert summary.overview(state)["Engines"].endswith(f"containerd ({words})")
