"""Show, paste, plan: whatever was made by hand, the plans leave the driver, MIG, the limits and the engines alone."""

import json
import random
import re
from dataclasses import replace

import pytest

from plugins.module_utils.concerns.mig import apply as mig
from plugins.module_utils.concerns.mig.config import parse_layout
from plugins.module_utils.concerns.settings import changes
from plugins.module_utils.concerns.toolkit.engines import change as engine_change
from plugins.module_utils.concerns.toolkit.engines.request import EngineOptions, Request
from plugins.module_utils.concerns.toolkit.state import Docker, Engine, Toolkit
from plugins.module_utils.system.gpus.probe import smi
from plugins.module_utils.system.gpus.state import Holder, PciDevice
from plugins.module_utils.system.packages.state import Package
from tests.unit.builders import CHECKOUT, changed
from tests.unit.mig.machine import Machine
from tests.unit.provision.nodes import BASE, Node
from tests.unit.show.pasting import comments, pasted, plans, printed, state_of, turn_on

CAPTURES = sorted((CHECKOUT.parent / "shared/data/nvidia-smi/xml").glob("*.xml"))
DAEMON_JSON = "/etc/docker/daemon.json"


def cut_by_hand(machine, index, rng):
    """Asks for instances at random, and keeps those that the driver has room for."""
    turn_on(machine, index)
    for profile in rng.choices((0, 5, 9, 9, 14, 15, 19, 19, 20), k=rng.randrange(6)):
        filled = rng.random() < 0.8
        made = re.search(r"GPU instance ID +(\d+)", machine.smi(f"mig -i {index} -cgi {profile}{' -C' * filled}").out)
        for _ in range(rng.randrange(4) if made and not filled else 0):
            machine.smi(f"mig -i {index} -gi {made[1]} -cci 0")


def set_by_hand(machine, chosen, gpu, rng):
    tuning = gpu.tuning
    memory, graphics = rng.choice(list(tuning.offered.items()))
    lines = (
        f"-pl {round(rng.uniform(tuning.power_min, tuning.power_max), rng.choice((0, 2)))}",
        f"-c {rng.choice(('EXCLUSIVE_PROCESS', 'PROHIBITED'))}",
        f"-ac {memory},{rng.choice(graphics.split())}",
        "-e 0",
    )
    for line in rng.sample(lines, rng.randrange(4)):
        machine.smi(f"-i {chosen} {line}")


def assert_limits_stay(state, planned):
    targets = changes.targets(state, planned["settings"]["rules"], exclusive=True)
    assert (changes.calls(targets), changes.pending(targets)) == ([], [])
    return {(each.gpu.address, each.setting) for each in targets}


@pytest.mark.parametrize("seed", range(24))
def test_gpus_that_were_cut_and_tuned_by_hand(tmp_path, seed):
    rng = random.Random(seed)
    machine = Machine(tmp_path, rng.choice(("8xa100", "8xa100", "8xh100", "8xh100", "t4", "a10g")), gpus=3)
    first = state_of(machine).smi.gpus[0]
    for chosen in rng.sample(("0,1,2", "0,1", "1", "2"), 2):
        set_by_hand(machine, chosen, first, rng)
    for index in rng.sample(range(3), rng.randrange(4) if first.mig is not None else 0):
        cut_by_hand(machine, index, rng)
    state, before = state_of(machine), machine.layouts()

    planned, said = plans(machine, state, pasted(machine, state)), comments(printed(machine, state))
    declared = assert_limits_stay(state, planned)
    layout = parse_layout("layout", planned["mig"]["layout"])
    machine.calls.clear()
    partitioner = mig.Partitioner(machine, layout, "")
    partitioner.apply()
    assert (machine.changes(), machine.layouts(), planned["driver"]["work"]) == ([], before, "")

    # Doing nothing would pass so far. What a reboot would lose must be declared, or named as left out.
    for index, gpu in enumerate(state.smi.gpus):
        tuning = gpu.tuning
        assert ((gpu.address, "power_limit") in declared) == (tuning.power_limit != tuning.power_default)
        off_default = tuning.application_clocks != tuning.application_default
        assert ((gpu.address, "application_clocks") in declared) == off_default
        assert ((gpu.address, "compute_mode") in declared) == (gpu.compute_mode != "Default" and not gpu.mig)
        if gpu.mig and not any(gpu.address in line for line in partitioner.after):
            assert "Left out" in said and any(not parts for _, _, parts in before[index])


@pytest.mark.parametrize("capture", CAPTURES, ids=lambda path: path.stem)
@pytest.mark.parametrize("seed", range(3))
def test_real_reports_with_other_power_limits(live, capture, seed):
    def capped(gpu):
        tuning = gpu.tuning
        if not seed or None in (tuning.power_min, tuning.power_max):
            return gpu
        return replace(
            gpu, tuning=replace(tuning, power_limit=round(rng.uniform(tuning.power_min, tuning.power_max), 2))
        )

    rng, report = random.Random(seed), smi.parse(capture.read_text())
    on_bus = tuple(PciDevice(gpu.address, "1eb8", driver="nvidia") for gpu in report.gpus)
    state = replace(BASE, gpus=on_bus, smi=replace(report, gpus=tuple(map(capped, report.gpus))))
    planned = plans(live, state, pasted(live, state))
    declared = assert_limits_stay(state, planned)
    # No capture has the list of instances, without which no layout may be declared.
    assert not planned["mig"]["layout"]
    for gpu in state.smi.gpus:
        if gpu.tuning.power_default not in (None, gpu.tuning.power_limit) and gpu.tuning.power_limit:
            assert (gpu.address, "power_limit") in declared


def test_what_an_earlier_run_was_told_does_not_come_back(tmp_path):
    machine = Machine(tmp_path, "8xa100", gpus=3)
    told = {"nvidia_settings_power_limit": 300, "nvidia_mig_layout": [{"gpus": 0, "devices": {"7g.40gb": 1}}]}
    Node(machine, state_of(machine)).run(("mig", "settings"), **told)
    machine.put("/etc/gpunode/mig.json", json.dumps({"schema": 1, "layout": told["nvidia_mig_layout"]}))
    machine.smi("-i 1 -pl 250")
    state = state_of(machine)
    planned = plans(machine, state, pasted(machine, state))
    assert len(assert_limits_stay(state, planned)) == 3
    assert [(each["gpus"], each["enabled"]) for each in planned["mig"]["layout"]][-1] == (["all"], False)

    turn_on(machine, 0)
    assert machine.smi("mig -i 0 -cgi 9").ok  # an empty GPU instance, on a GPU that the stored layout has
    assert "nvidia_mig_layout" not in pasted(machine, state_of(machine))


@pytest.mark.parametrize("seed", range(40))
def test_engines_and_toolkits(live, seed):
    rng = random.Random(seed)
    version, configured = rng.choice(("1.13.5", "1.17.8", "1.20.0")), rng.random() < 0.8
    default, running = rng.choice(("runc", "nvidia") if configured else ("runc",)), rng.random() < 0.8
    file = {"runtimes": {"nvidia": {"path": "nvidia-container-runtime"}}} if configured else {}
    data = json.dumps({**file, "default-runtime": default}).encode()
    shared = {"runtime_configured": configured, "running": running, "default_runtime": default if running else ""}
    docker = Docker("/usr/bin/dockerd", answers=running, runtimes=("runc", *file.get("runtimes", ())), **shared)
    found = [Engine("docker", version="26.1.5", config_file=DAEMON_JSON, inspected=True, **shared)]
    for name in rng.sample(("containerd", "crio", "k3s"), rng.randrange(3)):
        has = rng.random() < 0.7
        its_default = rng.choice(("runc", "nvidia")) if has else "runc"
        found.append(
            Engine(name, version="1.34.1", inspected=True, runtime_configured=has, default_runtime=its_default)
        )
    state = changed(
        BASE,
        engines=tuple(each.name for each in found),
        engine_details={each.name: each for each in found},
        docker=docker,
        toolkit=Toolkit("/usr/bin/nvidia-container-runtime", version, "/usr/bin/nvidia-ctk"),
        platform={"packages": {"nvidia-container-toolkit-base": Package(f"{version}-1")}},
        mps={"daemons": rng.choice(((), (Holder(7, "nvidia-cuda-mps", "mps.service"),)))},
    )
    planned = plans(live, state, pasted(live, state))
    toolkit = planned["toolkit"]
    assert (toolkit["install"], planned["mps"]["config"]) == ({}, {})
    assert toolkit["engines"] == [each.name for each in found if each.runtime_configured]
    defaults = {each.default_runtime for each in found if each.runtime_configured}
    assert toolkit["default_runtime"] == (defaults == {"nvidia"} and "k3s" not in toolkit["engines"])
    if configured:
        options = EngineOptions(default_runtime=toolkit["default_runtime"], cdi=toolkit["cdi"])
        request = Request(found[0], options, lambda path: {path: data} if path == DAEMON_JSON else {}, docker=docker)
        assert (engine_change.plan(request, None).files, engine_change.is_behind(request)) == ({}, False)
    said = comments(printed(live, state))
    assert ("WARNING" in said, "Another party runs MPS" in said) == (version != "1.20.0", bool(state.mps.daemons))
