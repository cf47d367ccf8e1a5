import pytest

from plugins.module_utils.base.changes import RemoveFile
from plugins.module_utils.concerns.fabric import plan as fabric
from plugins.module_utils.concerns.fabric import start
from tests.unit.builders import (
    ETC,
    HEALTHY,
    STOCK,
    VENDOR,
    VERSION,
    changed,
    daemons,
    lines,
    owner,
    rendered,
    role_variables,
    settings,
)
from tests.unit.fabrics import B200, GB200, H100, IMEX_UNIT, MANAGER_UNIT, T4, reporting, unit

GATE = f"{ETC}/{MANAGER_UNIT}.d/50-gpunode-fabric.conf"
READY = f"{ETC}/gpunode-ready.service.d/50-gpunode-fabric.conf"
LINK = f"{ETC}/multi-user.target.wants/{MANAGER_UNIT}"
LEFT_ALONE = "/etc/gpunode/fabric-left-alone"
DEVICES = "gpunode-devices.service"


def planned(state, **given):
    return fabric.plan(state, role_variables(driver_source="nvidia", **given)).files


@pytest.mark.parametrize(
    ("state", "enabled", "written", "removed"),
    [
        (HEALTHY, "auto", [], []),
        (HEALTHY, False, [], []),
        (changed(H100, fabric={"installed": {}, "units": {}}), "auto", [], []),
        (H100, "auto", [GATE, READY, LINK], []),
        (T4, "auto", [GATE, READY, LINK], []),
        (changed(H100, fabric={"manager_elsewhere": "/site.service"}), "auto", [GATE, READY], []),
        (changed(H100, fabric={"units": unit(masked=True, gated=False)}), True, [], []),
        (changed(H100, fabric={"units": unit(masked=True)}), "auto", [], [READY, GATE]),
        (changed(H100, fabric={"installed": {}, "units": unit(file="")}), "auto", [], [LINK, READY, GATE]),
        (H100, False, [LEFT_ALONE], [READY, GATE]),
        (changed(H100, fabric={"installed": {}, "units": {}}), False, [LEFT_ALONE], []),
        (changed(H100, fabric={"left_alone": True}), "auto", [GATE, READY, LINK], [LEFT_ALONE]),
    ],
)
def test_files(state, enabled, written, removed):
    files = planned(state, nvidia_fabric_enabled=enabled)
    assert [each.path for each in files if not isinstance(each, RemoveFile)] == written
    assert [each.path for each in files if isinstance(each, RemoveFile)] == removed


@pytest.mark.parametrize(
    ("ordering", "after_devices", "after_daemon", "awaited"),
    [
        ({}, True, True, True),
        ({VENDOR: (MANAGER_UNIT,)}, True, False, True),
        ({VENDOR: ("multi-user.target",)}, True, False, True),
        ({MANAGER_UNIT: ("docker.service",)}, True, True, False),
        ({"basic.target": (MANAGER_UNIT,)}, False, False, True),
    ],
)
def test_no_order_of_the_vendors_makes_a_cycle(ordering, after_devices, after_daemon, awaited):
    state = changed(H100, systemd={"ordering": ordering}, persistenced=daemons(owner(STOCK), owner(VENDOR)))
    texts = rendered(planned(state))
    assert (f"After={DEVICES}" in settings(texts[GATE]), STOCK in texts[GATE]) == (after_devices, after_daemon)
    assert ("IS_FIRST" in texts[READY], "IS_LATE" not in texts[READY]) == (awaited, awaited)


STOPPED = {"units": unit()}
START = [f"systemctl start {MANAGER_UNIT}", "/usr/local/bin/gpunode wait"]


@pytest.mark.parametrize(
    ("machine", "changes", "steps"),
    [
        (H100, {}, []),
        (H100, {"fabric": {"installed": {"manager": "590.48.01"}}}, []),
        (H100, {"fabric": STOPPED}, START),
        (H100, {"fabric": {**STOPPED, "installed": {"manager": ""}}}, START),
        (H100, {"fabric": {"units": unit(status="failed")}}, [f"systemctl reset-failed {MANAGER_UNIT}", *START]),
        (T4, {"fabric": {"units": unit(status="failed")}}, [f"systemctl reset-failed {MANAGER_UNIT}"]),
        (H100, {"fabric": STOPPED, "driver": {"loaded_version": "535.54.03"}}, []),
        (H100, {"fabric": {"units": unit(masked=True)}}, []),
        (H100, {"fabric": {"units": unit(gated=False)}}, []),
        (H100, {"fabric": {**STOPPED, "manager_elsewhere": "/site.service"}}, []),
        (B200, {"fabric": STOPPED}, START),
        (B200, {"fabric": {**STOPPED, "bridge_modules": ("mlx5_ib",)}}, ["modprobe ib_umad"]),
        (B200, {"fabric": {**STOPPED, "installed": {"manager": VERSION}}}, []),
        (GB200, {"fabric": {"units": unit(IMEX_UNIT)}}, [f"systemctl start {IMEX_UNIT}"]),
        (GB200, {"fabric": {"units": unit(IMEX_UNIT, status="activating")}}, []),
        (GB200, {"fabric": {"units": unit(IMEX_UNIT), "imex_lacks": "/n.cfg"}}, []),
    ],
)
def test_steps(machine, changes, steps):
    state = changed(machine, smi=reporting("In Progress", ""), **changes)
    assert [line for stage in (start.load_modules, start.start_services) for line in lines(stage(state))] == steps
