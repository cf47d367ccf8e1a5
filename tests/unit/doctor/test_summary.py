"""The summary has a line for each concern that is set up, and is true to the findings below it."""

import json
from dataclasses import replace

import pytest

from plugins.module_utils.base.finding import Finding
from plugins.module_utils.base.layout import MODPROBE_CONFIG
from plugins.module_utils.base.setting import Setting
from plugins.module_utils.base.unreadable import FAILED, Unreadable
from plugins.module_utils.concerns.gres import rules
from plugins.module_utils.concerns.gres.config import GresConfig
from plugins.module_utils.concerns.gres.state import Gres, GresFile, Slurmd, Topology
from plugins.module_utils.concerns.modules.state import Loading
from plugins.module_utils.concerns.mps.state import Limits, Session
from plugins.module_utils.concerns.settings.state import Tuning
from plugins.module_utils.node_state import Setup
from plugins.module_utils.system.gpus.state import Condition, Holder, MigDevice, Smi, SmiGpu
from plugins.module_utils.system.packages.state import Package
from plugins.module_utils.system.stored_config.state import StoredConfig
from plugins.module_utils.workflows.doctor import diagnose, summary
from tests.unit.builders import HEALTHY, changed

USUAL = {"GPUs", "Driver", "persistenced", "Engines"}


def a100(index, *profiles, watts=400.0, **more):
    devices = tuple(MigDevice(n, n, 0, None, each, "", 1, 2) for n, each in enumerate(profiles))
    found = SmiGpu(f"0000:1{index}:00.0", "NVIDIA A100", f"GPU-{index}", index, mig=bool(profiles), mig_devices=devices)
    return replace(found, **{"compute_mode": "Default", "tuning": Tuning(watts, 400.0, ecc=True), **more})


def having(*gpus, **changes):
    return changed(HEALTHY, smi={"gpus": gpus or (a100(0), a100(1))}, **changes)


def stored(**configs):
    return {name: StoredConfig(json.dumps(config)) for name, config in configs.items()}


def gres_conf(*gpus):
    text = rules.content(rules.devices(gpus, Topology(), GresConfig()), GresConfig())
    return Gres(GresFile("/etc/slurm/gres.conf", "ours", text), Topology())


HALVES = [*(a100(index, "3g.20gb", "3g.20gb") for index in range(7)), a100(7)]
MEDIA = stored(mig={"layout": [{"devices": {"1g.5gb+me": 1}}]})
CAP = stored(settings={"per_gpu": [{"gpus": ["all"], "power_limit": "max", "ecc": "on"}]})
OUR_MPS = {
    "daemons": (Holder(5, "nvidia-cuda-mps", "gpunode-mps.service"),),
    "session": Session(gpus=("GPU-0", "GPU-1"), former_modes={"GPU-0": "Default"}),
    "limits": Limits(50, {"GPU-1": 4096}),
}
DCGM = {"program": "/usr/bin/nv-hostengine", "units": {"nvidia-dcgm.service": "x", "nvidia-dcgm-exporter.service": "y"}}
OPTIONS = (Setting(MODPROBE_CONFIG, 6, "NVreg_EnableMSI", "0"), Setting("/etc/modprobe.d/x.conf", 1, "NVreg_A", "1"))

LINES = [
    (having(), {}),
    (having(gaps=(Unreadable(FAILED, "", ("mps", "parts", "dcgm")),)), {}),
    (having(*HALVES), {"MIG": "GPUs 0-6: 2 x 3g.20gb; GPU 7: off"}),
    (having(a100(0, "1g.5gb"), parts=MEDIA), {"MIG": "GPU 0: 1 x 1g.5gb+me"}),
    (having(a100(0), parts=MEDIA), {"MIG": "GPU 0: off"}),
    (having(a100(0, condition=Condition(pending_mig=True))), {"MIG": "GPU 0: off (on after a reset)"}),
    (
        changed(HEALTHY, smi=Smi(), parts={**MEDIA, **CAP}),
        {"MIG": "declared for all: 1 x 1g.5gb+me", "Settings": "declared for all: power limit max, ECC on"},
    ),
    (
        having(a100(0, watts=300.0), a100(1, watts=300.0), a100(2), a100(3, compute_mode="Prohibited")),
        {"Settings": "GPUs 0-1: power limit 300 W; GPU 3: compute mode prohibited"},
    ),
    (having(parts=CAP), {"Settings": "GPUs 0-1: power limit 400 W, ECC on"}),
    (
        having(tuned={"locks": {"GPU-1": {"locked_clocks": "210,900"}}}),
        {"Settings": "GPU 1: locked clocks 210,900 MHz"},
    ),
    (
        having(a100(0, compute_mode="Exclusive_Process"), a100(1), mps=OUR_MPS),
        {"MPS": "GPU 0: 50% of the threads; GPU 1: 50% of the threads, 4096 MiB of pinned memory"},
    ),
    (having(parts=stored(mps={})), {"MPS": "set up, not running"}),
    (having(mps={"daemons": (Holder(5, "", "x.service"),)}), {"MPS": "run by others (process 5 of x.service)"}),
    (having(parts=stored(gres={}), gres=gres_conf(*HALVES)), {"Slurm": "Gres=gpu:a100_3g.20gb:14,gpu:a100:1"}),
    (having(parts=stored(gres={})), {"Slurm": "gres.conf is written at boot"}),
    (having(slurmd=Slurmd(9, ("gres.conf",), True)), {"Slurm": "gres.conf is newer than slurmd"}),
    (
        having(
            parts=stored(dcgm={"exporter": {"address": "::", "port": 9400}}),
            dcgm=DCGM,
            platform={"packages": {"datacenter-gpu-manager-4-core": Package("1:4.5.2-1")}},
            systemd={"active": {"nvidia-dcgm.service": "active"}},
        ),
        {"DCGM": "4.5.2, running; exporter on [::]:9400, not running"},
    ),
    (having(dcgm={"program": "/usr/bin/nv-hostengine"}), {"DCGM": "installed; set up by others"}),
    (having(parts=stored(dcgm={"exporter": 7})), {"DCGM": "not known"}),
    (
        having(setup=Setup(loading=Loading(OPTIONS)), peermem={"wanted": True}),
        {"Modules": "NVreg_EnableMSI=0, nvidia-peermem (not loaded)"},
    ),
    (having(systemd={"metrics_file": "/var/lib/x/gpunode.prom"}), {"Metrics": "/var/lib/x/gpunode.prom"}),
    (having(manifest={"created": "2026-01-02T03:04:05Z"}), {"Image": "baked 2026-01-02T03:04:05Z"}),
]


@pytest.mark.parametrize(("state", "expected"), LINES)
def test_only_what_is_set_up_has_a_line(state, expected):
    assert {label: text for label, text in summary.overview(state).items() if label not in USUAL} == expected


def reboot_line(state, findings, reasons):
    return next(line for line in summary.describe(state, findings, reasons) if line.startswith("Reboot:"))[14:]


def test_a_reboot_is_not_denied_above_a_fix_that_asks_for_one():
    state = changed(HEALTHY, smi={"gpus": (replace(HEALTHY.smi.gpus[0], tuning=Tuning(ecc=True, pending_ecc=False)),)})
    findings = diagnose.diagnose(state)
    assert reboot_line(state, findings, []) == "see the fix for health.ecc_pending"
    assert reboot_line(state, findings, ["new options"]) == "DUE: new options"
    assert reboot_line(state, [Finding("health.ecc_pending", "warn", "", fix="Provision again.")], []) == "not due"
