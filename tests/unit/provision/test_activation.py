"""The steps that bring a running node in line, and what only a reboot can."""

import pytest

from plugins.module_utils.concerns.persistenced import daemon
from plugins.module_utils.system.gpus import devices
from plugins.module_utils.system.gpus.state import DeviceNode, SmiGpu
from plugins.module_utils.workflows.provision import activation
from tests.unit.builders import (
    BARE,
    HEALTHY,
    KERNEL,
    NEW_KERNEL,
    STOCK,
    VENDOR,
    changed,
    daemons,
    gpu,
    kernel,
    kernels,
    lines,
    owner,
)

UNLOADED = changed(HEALTHY, gpus=(gpu(driver=""),), driver={"loaded_modules": (), "loaded_version": ""}, devices=())
NOUVEAU = changed(UNLOADED, gpus=(gpu(driver="nouveau"),))
ADOPTED = (owner(STOCK, role="pass-through"), owner(VENDOR, role="owner"))
REPLACED = (owner(STOCK, role="owner"), owner(VENDOR, role="pass-through"))
STANDBY = "gpunode-persistenced.service"
BOTH_UP = {STOCK: "active", VENDOR: "active"}

STAGED = f"/boot/.initrd.img-{NEW_KERNEL}.gpunode-new"


@pytest.mark.parametrize(
    ("state", "wanted"),
    [
        (UNLOADED, True),
        (BARE, False),
        (changed(UNLOADED, gpus=()), False),
        (changed(UNLOADED, gpus=(gpu(driver="vfio-pci"),)), False),
        (changed(UNLOADED, kernels=BARE.kernels, driver={"root": "/run/nvidia/driver"}), False),
        (changed(HEALTHY, kernels=BARE.kernels, driver={"root": "/run/nvidia/driver"}), True),
    ],
)
def test_whether_the_gpu_units_run_at_boot(state, wanted):
    assert devices.is_wanted(state) is wanted


@pytest.mark.parametrize(
    ("state", "unloads"),
    [
        (NOUVEAU, True),
        (UNLOADED, False),
        (changed(NOUVEAU, driver={"nouveau_in_use": True}), False),
        (changed(NOUVEAU, driver={"loaded_version": "550.163.01", "loaded_modules": ("nvidia", "nouveau")}), False),
        (changed(NOUVEAU, driver={"nouveau_blocked": False}), False),
        (changed(NOUVEAU, kernels=BARE.kernels), False),
    ],
)
def test_nouveau_is_unloaded_only_when_that_is_safe(state, unloads):
    assert lines(devices.free_gpus(state)) == (["rmmod nouveau"] if unloads else [])


@pytest.mark.parametrize(
    ("state", "names"),
    [
        (HEALTHY, []),
        (UNLOADED, ["nvidia", "nvidia-uvm", "nvidia-modeset"]),
        (changed(UNLOADED, kernels=kernels(kernel(companions=("nvidia-uvm",)))), ["nvidia", "nvidia-uvm"]),
        (changed(HEALTHY, driver={"loaded_modules": ("nvidia", "nvidia_modeset")}), ["nvidia-uvm"]),
        (changed(HEALTHY, driver={"loaded_modules": ("nvidia",), "loaded_version": "535.1"}), []),
        (changed(UNLOADED, kernels=kernels(kernel(KERNEL, None), kernel(NEW_KERNEL))), []),
        (NOUVEAU, []),
    ],
)
def test_which_modules_are_loaded(state, names):
    assert lines(devices.load_modules(state)) == [f"modprobe {name}" for name in names]


MKNOD, LINK = "mknod /dev/nvidia-uvm c 508 0", "ln -s ../nvidia-uvm /dev/char/508:0"


@pytest.mark.parametrize(
    ("node", "expected"),
    [
        ({}, []),
        ({"linked": False}, [LINK]),
        ({"status": "missing", "linked": False}, [MKNOD, LINK]),
        ({"status": "stale"}, [MKNOD]),
        ({"status": "missing", "linked": False, "creatable": False}, []),
    ],
)
def test_nodes_and_links(node, expected):
    state = changed(HEALTHY, devices=(DeviceNode("/dev/nvidia-uvm", 508, 0, **node),))
    assert lines(devices.make_nodes(state)) == expected


def settle(found, active, keep_stray=True):
    """The steps in short: `stop UNIT`, `kill PID`, `rm`, `start UNIT`, `wait`."""
    steps = daemon.settle(changed(HEALTHY, persistenced=found, systemd={"active": active}), keep_stray)
    short = {"systemctl": lambda words: f"{words[1]} {words[-1]}", "kill": lambda words: f"kill {words[1]}"}
    return [short.get(words[0], lambda words: words[0])(words) for words in map(str.split, lines(steps))]


def fresh_start(unit):
    return ["rm", f"start {unit}", "wait"]


@pytest.mark.parametrize(
    ("found", "active", "expected"),
    [
        pytest.param(daemons(*ADOPTED, running=[VENDOR]), BOTH_UP, [], id="settled"),
        pytest.param(daemons(owner(VENDOR), running=[VENDOR, STOCK]), BOTH_UP, [], id="not ours to settle"),
        pytest.param(
            daemons(*ADOPTED, running=[VENDOR]),
            {VENDOR: "active", STOCK: "failed"},
            [f"reset-failed {STOCK}", f"start {STOCK}"],
            id="a healthy owner is not touched",
        ),
        pytest.param(daemons(*ADOPTED), {}, [*fresh_start(VENDOR), f"start {STOCK}"], id="only enabled"),
        pytest.param(
            daemons(*ADOPTED),
            {VENDOR: "failed", STOCK: "active"},
            [f"reset-failed {VENDOR}", *fresh_start(VENDOR)],
            id="failed owner",
        ),
        pytest.param(daemons(*ADOPTED), BOTH_UP, [f"stop {VENDOR}", *fresh_start(VENDOR)], id="active, daemon dead"),
        pytest.param(
            daemons(*ADOPTED, running=[VENDOR], socket=False),
            BOTH_UP,
            [f"stop {VENDOR}", "kill 100", *fresh_start(VENDOR)],
            id="socket lost",
        ),
        pytest.param(
            daemons(*ADOPTED, running=[VENDOR, STOCK]),
            BOTH_UP,
            [f"stop {STOCK}", f"stop {VENDOR}", "kill 100", "kill 101", *fresh_start(VENDOR), f"start {STOCK}"],
            id="two daemons",
        ),
        pytest.param(
            daemons(*REPLACED, running=[VENDOR]),
            {VENDOR: "active"},
            [f"stop {VENDOR}", "kill 100", *fresh_start(STOCK), f"start {VENDOR}"],
            id="replace",
        ),
    ],
)
def test_settling_the_daemon(found, active, expected):
    assert settle(found, active) == expected


@pytest.mark.parametrize(("keep_stray", "expected"), [(True, []), (False, ["kill 100", *fresh_start(STOCK)])])
def test_the_unit_around_a_stray_daemon_is_never_stopped(keep_stray, expected):
    found = daemons(owner(STOCK, role="owner"), running=["cron.service"])
    assert settle(found, {"cron.service": "active"}, keep_stray) == expected


@pytest.mark.parametrize(
    ("owners", "status", "expected"),
    [
        (ADOPTED, "active", []),
        (ADOPTED, "failed", [f"reset-failed {VENDOR}", f"stop {STANDBY}", "kill 100", *fresh_start(VENDOR)]),
        (REPLACED, "active", [f"stop {STANDBY}", f"stop {STOCK}", "kill 100", *fresh_start(STOCK)]),
    ],
)
def test_the_stand_by_serves_an_adopted_owner_that_did_not_fail(owners, status, expected):
    assert settle(daemons(*owners, running=[STANDBY]), {**BOTH_UP, VENDOR: status, STANDBY: "active"}) == expected


@pytest.mark.parametrize(
    ("running", "jobs", "started"),
    [
        ([], {VENDOR: "waiting"}, [STOCK]),
        ([VENDOR], {VENDOR: "running", STOCK: "running"}, []),
        ([STOCK], {VENDOR: "waiting"}, [VENDOR, STOCK]),
        ([], {"cloud-final.service": "running"}, [VENDOR, STOCK]),
    ],
)
def test_during_a_boot_no_start_blocks(running, jobs, started):
    state = changed(HEALTHY, persistenced=daemons(*ADOPTED, running=running), systemd={"active": {}, "jobs": jobs})
    steps = lines(daemon.settle(state, keep_stray=True) + activation.start_chain(state))
    expected = [f"systemctl start --no-block {unit}" for unit in (*started, "gpunode-ready.target")]
    assert [step for step in steps if step.startswith("systemctl") or "socket" in step] == expected


@pytest.mark.parametrize(("state", "expected"), [(UNLOADED, ["wait for load.service"]), (HEALTHY, [])])
def test_a_queued_loader_gets_its_turn_before_the_module_is_loaded(state, expected):
    systemd = {"module_loaders": ("load.service", "done.service"), "jobs": {"load.service": "waiting"}}
    assert lines(activation.await_loaders(changed(state, systemd=systemd))) == expected


def test_a_containers_daemon_is_never_ended():
    found = daemons(owner(STOCK, role="owner"), running=["docker-1.scope"])
    found = changed(found, daemons=(changed(found.daemons[0], in_container=True),))
    assert settle(found, {}, keep_stray=False) == fresh_start(STOCK)


@pytest.mark.parametrize(
    ("persistence", "role", "enables"),
    [(False, "owner", True), (True, "owner", False), (None, "owner", False), (False, "", False)],
)
def test_persistence_is_switched_on_where_we_manage_it(persistence, role, enables):
    found = daemons(owner(STOCK, role=role), running=[STOCK])
    state = changed(HEALTHY, persistenced=found, smi={"gpus": (SmiGpu("0", persistence=persistence),)})
    assert lines(daemon.enable_persistence(state)) == (["nvidia-smi -pm 1"] if enables else [])


@pytest.mark.parametrize(
    ("due", "at_risk", "force", "reloads"),
    [(False, (), True, 0), (True, (), False, 1), (True, ("a.scope",), False, 0), (True, ("a.scope",), True, 1)],
)
def test_a_reload_needs_a_change_and_spares_containers(due, at_risk, force, reloads):
    state = changed(HEALTHY, systemd={"reload_due": due, "reload_would_break": at_risk})
    assert lines(activation.reload_systemd(state, force)).count("systemctl daemon-reload") == reloads


@pytest.mark.parametrize(
    ("pending", "tool", "expected"),
    [
        (True, "update-initramfs", [f"update-initramfs -u -k {NEW_KERNEL}"]),
        (
            True,
            "dracut",
            [f"dracut --force {STAGED} {NEW_KERNEL}", f"mv --force {STAGED} /boot/initrd.img-{NEW_KERNEL}"],
        ),
        (True, "", []),
        (False, "dracut", []),
    ],
)
def test_only_the_boot_kernels_initramfs_is_rebuilt(pending, tool, expected):
    state = changed(HEALTHY, kernels=kernels(kernel(), kernel(NEW_KERNEL)), pending={"initramfs": pending})
    assert lines(activation.rebuild_initramfs(state, tool)) == expected


@pytest.mark.parametrize(
    ("state", "words"),
    [
        (NOUVEAU, "nouveau"),
        (changed(HEALTHY, driver={"loaded_version": "535.1"}), "535.1 is loaded"),
        (changed(UNLOADED, kernels=kernels(kernel(KERNEL, None), kernel(NEW_KERNEL))), NEW_KERNEL),
        (changed(HEALTHY, driver={"loaded_type": "proprietary"}, kernels=kernels(kernel(type="open"))), "open ones"),
        (changed(HEALTHY, driver={"removed": True}, kernels=BARE.kernels), "removed"),
        (changed(HEALTHY, pending={"module_options": True}), "module options"),
        (changed(HEALTHY, systemd={"reload_due": True, "reload_would_break": ("a", "b")}), "2 running container"),
    ],
)
def test_a_reboot_is_due(state, words):
    (reason,) = activation.reboot_reasons(state)
    assert words in reason


@pytest.mark.parametrize(
    "state",
    [
        HEALTHY,
        UNLOADED,
        changed(HEALTHY, kernels=kernels(kernel(), kernel(NEW_KERNEL))),
        changed(HEALTHY, systemd={"reload_would_break": ("a",)}),
        changed(HEALTHY, kernels=BARE.kernels),
        changed(UNLOADED, driver={"removed": True}, kernels=BARE.kernels),
        changed(NOUVEAU, kernels=BARE.kernels),
        changed(NOUVEAU, driver={"nouveau_blocked": False}),
    ],
)
def test_no_reboot_is_due_where_it_would_not_help(state):
    assert activation.reboot_reasons(state) == []
