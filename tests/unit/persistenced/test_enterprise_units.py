"""Units that must also work under EL 8's systemd, and under SELinux."""

import shlex
import subprocess

import pytest

from plugins.module_utils.base import layout
from plugins.module_utils.concerns.modules import plan as modules
from plugins.module_utils.concerns.persistenced import plan as persistenced
from plugins.module_utils.concerns.persistenced import probe
from plugins.module_utils.system.kernels.catalog import next_boot
from plugins.module_utils.system.systemd.probe.unit_files import Units
from tests.unit.builders import DAEMON, ETC, HEALTHY, LIB, STOCK, VENDOR, changed, rendered, role_variables, settings


def restart_in_effect(image, unit, own_setting, **changes):
    image.put(DAEMON)
    image.service(unit, f"Type=forking\nExecStart={DAEMON}\n{own_setting}", LIB)
    state = changed(HEALTHY, persistenced=probe.probe(image, Units(image)), **changes)
    drop_in = rendered(persistenced.plan(state, role_variables()).files)[
        f"{ETC}/{unit}.d/{layout.PERSISTENCED_DROP_IN}"
    ]
    assert "ExecCondition=" in drop_in
    return [line for line in settings(f"{own_setting}\n{drop_in}") if line.startswith("Restart=")][-1:]


# service_shall_restart() in redhat-plumbers/systemd-rhel8 exempts a skipped start from every setting but `always`.
@pytest.mark.parametrize(
    ("own", "expected"),
    [("Restart=always", ["Restart=on-failure"]), ("Restart=no", ["Restart=no"]), ("", [])],
)
@pytest.mark.parametrize("unit", [STOCK, VENDOR])
def test_an_owner_that_stands_back_is_not_started_again(image, unit, own, expected):
    early = {"ordering": {"basic.target": (unit,)}}  # so that only an ExecCondition= can ask for a GPU
    assert restart_in_effect(image, unit, own, systemd=early) == expected


@pytest.mark.parametrize("selinux", [True, False])
def test_the_blacklist_for_a_boot_with_no_gpu_gets_its_label(tmp_path, selinux):
    drop_in = rendered(modules.plan(HEALTHY, role_variables("nvidia_modules_")).files)[next_boot.NO_GPU_DROP_IN]
    command = next(line for line in settings(drop_in) if line.startswith("ExecStartPre="))
    script = shlex.split(command)[-1].replace("$$", "$")
    for place in ("/run/", "/sys/"):
        script = script.replace(place, f"{tmp_path}{place}")
    stand_in = 'restorecon() { cat "$2"/*; }; ' if selinux else ""
    done = subprocess.run(["sh", "-c", stand_in + script], capture_output=True, text=True, check=True)
    assert "blacklist nvidia\n" in (tmp_path / modules.NO_GPU_BLACKLIST.lstrip("/")).read_text()
    assert ("blacklist nvidia\n" in done.stdout) is selinux
