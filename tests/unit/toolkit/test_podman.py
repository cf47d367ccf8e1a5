"""Podman finds the CDI spec. The defaults are those of containers/podman 5.4.2, 5.5.2 and 5.6.0 (pkg/config)."""

from dataclasses import replace

import pytest

from plugins.module_utils.base.layout import PODMAN_DROP_INS
from plugins.module_utils.concerns.toolkit.catalog import PODMAN_DROP_IN, PODMAN_SETTINGS, SPEC
from plugins.module_utils.concerns.toolkit.cdi import plan as cdi
from plugins.module_utils.concerns.toolkit.cdi import probe
from plugins.module_utils.concerns.toolkit.checks.cdi import podman_directories
from plugins.module_utils.concerns.toolkit.state import Engine
from plugins.module_utils.system.systemd.probe.unit_files import Units
from plugins.plugin_utils import rendering
from tests.unit.builders import HEALTHY, changed

MAIN, LATER = PODMAN_SETTINGS[-1], f"{PODMAN_DROP_INS}/90-site.conf"


def with_podman(host, version):
    host.put(SPEC, "kind: nvidia.com/gpu\n")
    state = changed(HEALTHY, engines=("podman",))
    state = replace(state, engine_details={"podman": Engine("podman", version=version)})
    return replace(state, cdi=probe.probe(host, state, Units(host)))


@pytest.mark.parametrize(
    ("version", "before"), [("5.4.2", "pass"), ("5.5.0", "fail"), ("5.5.2", "fail"), ("5.6.0", "pass")]
)
def test_only_5_5_misses_the_spec_and_gets_a_drop_in(live, version, before):
    state = with_podman(live, version)
    assert podman_directories(state).status == before
    planned = [each for each in cdi.units(state, []) if each.path == PODMAN_DROP_IN]
    assert bool(planned) == (before == "fail")
    for each in planned:
        live.put(each.path, rendering.for_module(each)["content"])
    assert podman_directories(with_podman(live, version)).status == "pass"


@pytest.mark.parametrize(
    ("version", "files", "status"),
    [
        ("5.4.2", {MAIN: '["/opt/cdi"]'}, "pass"),
        ("5.6.0", {MAIN: '["/opt/cdi"]'}, "warn"),
        ("5.6.0", {MAIN: '[\n  "/etc/cdi",\n  # "/var/run/cdi",\n]'}, "warn"),
        ("5.6.0", {MAIN: '["/opt/cdi", {append=true}]', LATER: '["/srv/cdi"]'}, "pass"),
        ("5.6.0", {MAIN: '["/opt/cdi", {append=true}]', LATER: '["/srv/cdi", {append=false}]'}, "warn"),
        ("5.5.2", {MAIN: "['/etc/cdi', '/run/cdi/']"}, "pass"),
    ],
)
def test_containers_conf_counts_as_podman_merges_it(live, version, files, status):
    for path, value in files.items():
        live.put(path, f"[engine]\ncdi_spec_dirs = {value}\n")
    assert podman_directories(with_podman(live, version)).status == status
