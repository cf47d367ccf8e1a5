"""The orders that follow from the concerns' declarations."""

import pytest

from plugins.module_utils.cli import main as cli
from plugins.module_utils.registry.concerns import CONCERNS, boot_chain, optional_concerns
from plugins.module_utils.system.stored_config.catalog import unit
from plugins.module_utils.workflows.upgrade.plan import units_to_start, units_to_stop
from tests.unit.builders import HEALTHY, changed

STOPPED = """
    gpunode-metrics.timer gpunode-metrics.service agent.service gpunode-ready.target gpunode-gres.service
    nvidia-dcgm-exporter.service dcgm-exporter.service nvsm.service nvidia-dcgm.service gpunode-mps.service
    gpunode-cdi.service gpunode-mig.service gpunode-settings.service gpunode-ready.service nvidia-gridd.service
    nvidia-topologyd.service nvidia-powerd.service nvidia-fabricmanager.service nvidia-imex.service
    nvidia-persistenced.service gpunode-persistenced.service gpunode-devices.service
"""


def test_the_boot_chain_is_that_of_the_units_on_nodes():
    steps = ("ready", "settings", "mig", "cdi", "mps", "gres")
    assert list(boot_chain()) == [*map(unit, steps), "gpunode-ready.target"]
    assert [name for name in steps if boot_chain()[unit(name)]] == ["ready", "mig", "mps"]


def test_an_optional_concerns_unit_has_its_name():
    named = {each.name: each.boot_unit for each in optional_concerns() if each.boot_unit}
    assert named and named == {name: unit(name) for name in named}


def test_an_upgrade_stops_the_boot_backwards_and_starts_what_the_activation_does_not():
    stopped = STOPPED.split()
    assert units_to_stop(HEALTHY, ["agent.service", "nvsm.service"]) == stopped
    state = changed(HEALTHY, mig_managers=("nvidia-mig-manager.service",), cdi={"refresh_enabled": True})
    expected = stopped[2 : stopped.index("nvidia-fabricmanager.service")][::-1]
    place = expected.index("gpunode-cdi.service")
    expected[place:place] = ["nvidia-mig-manager.service", "nvidia-cdi-refresh.service"]
    assert units_to_start(state, stopped) == expected


def test_every_boot_step_is_found_by_its_name():
    steps = {name: step for each in CONCERNS for name, step in cli.boot_steps(each.name).items()}
    assert steps.keys() > cli.STEP_OWNERS.keys()
    assert {name: cli._parsed(["boot", name]).step for name in steps} == steps


@pytest.mark.parametrize("name", ["nothing", "driver", "mig-more", "", "a.b"])
def test_an_unknown_boot_step_is_refused_with_the_known_ones(capsys, name):
    with pytest.raises(SystemExit, match="3"):
        cli.main(["boot", name])
    assert "no-daemon-yet" in capsys.readouterr().err
