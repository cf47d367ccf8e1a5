"""The daemon runs as root where it may need that, and nowhere else."""

import pytest

from plugins.module_utils.concerns.persistenced import plan as persistenced
from tests.unit.builders import DAEMON, HEALTHY, STOCK, changed, daemons, gpu, owner, rendered, role_variables, settings

UBUNTU = f"{DAEMON} --user nvidia-persistenced --no-persistence-mode --verbose"
AS_ROOT = ["ExecStart=", f"ExecStart=+{DAEMON} --no-persistence-mode --verbose"]


def starts(device_id="2342", version="560.35.03", command=UBUNTU, architecture="aarch64", **given):
    state = changed(
        HEALTHY,
        gpus=(gpu(device_id),),
        driver={"library_version": version},
        platform={"architecture": architecture},
        persistenced=daemons(owner(STOCK, command=command)),
    )
    (drop_in,) = rendered(persistenced.plan(state, role_variables(**given)).files).values()
    return [line for line in settings(drop_in) if line.startswith("ExecStart=")]


@pytest.mark.parametrize("version", ["560.35.03", "580.95.05"])
def test_a_gh200(version):
    assert starts(version=version) == AS_ROOT


# By the tags of NVIDIA/nvidia-persistenced that have setup_numa_auto_online().
@pytest.mark.parametrize("version", ["535.43.02", "535.309.01", "550.107.02", "555.42.02", "560.35.03"])
def test_an_image_for_any_arm_machine_with_an_affected_release(version):
    assert starts(version=version, image=True) == AS_ROOT


@pytest.mark.parametrize("version", ["550.120", "550.144.03", "565.57.01", "580.95.05"])
def test_such_an_image_with_a_later_release_keeps_its_user(version):
    assert starts(version=version, image=True) == []


def test_other_gpus_keep_their_user():
    assert starts("2330") == []


def test_an_image_goes_by_the_gpus_that_it_is_for():
    assert starts("1eb4", image=True, target_gpus=["2342"]) == AS_ROOT
    assert starts("2342", image=True, target_gpus=["1eb4"]) == []
    assert starts("1eb8", image=True, architecture="x86_64") == []


def test_a_command_that_systemd_would_read_otherwise_is_not_copied():
    assert starts(command=f"{DAEMON} --user %i") == []
