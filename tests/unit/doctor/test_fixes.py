"""A printed fix says what it does to running work, and works when it is followed to the letter."""

import ast
import json
import re

import pytest

from plugins.module_utils.system.gpus.state import Condition
from plugins.module_utils.system.stored_config.state import StoredConfig
from plugins.module_utils.workflows.doctor import cautions, diagnose
from tests.unit.builders import CHECKOUT, HEALTHY, changed, kernel, kernels
from tests.unit.fabrics import H100, reporting, unit
from tests.unit.health.machine import SECOND, examined, findings, node

CORE = CHECKOUT / "plugins/module_utils"
# The checks, and the other files whose texts become fixes.
PATTERNS = (
    "**/checks.py",
    "**/checks/*.py",
    "concerns/cuda/remedy.py",
    "concerns/health/catalog.py",
    "system/gpus/catalog/xids.py",
    "system/gpus/reset_fixes.py",
    "system/systemd/catalog.py",
    "system/systemd/unit_logs.py",
    "tools/operator/catalog.py",
)
# A disruptive step, more loosely than the product knows it -> a word that its caution must have.
DISRUPTIVE = {
    r"(?i)re-?boot|power.cycle": "every job",
    r"systemctl[^`]* (restart|stop|kill)\b(?! gpunode-(ready|gres|cdi))": "job|container",
    r"systemctl[^`]* restart[^`]* docker": "stops its containers",
    r"systemctl[^`]* (restart|stop)[^`]* nvidia-fabricmanager": "NVLink",
    r"systemctl (daemon-re|(enable|disable|mask|unmask|edit) (?!--no-reload))": "reloads systemd",
    r"rmmod|modprobe (-r|--remove)": "every job",
    r"nvidia-smi[^`]* (-r\b|--gpu-reset|-mig )": "every job",
    r"nvidia-uninstall|(?i:reinstall the driver)": "drain",
    r"stop and start the instance": "erases",
}
PENDING = {"remapped_rows/remapped_row_pending": "Yes"}


def texts(tree):
    """Every string that may be part of a fix, with `name` for what an f-string fills in."""
    if isinstance(tree, ast.JoinedStr):
        yield "".join(part.value if isinstance(part, ast.Constant) else "name" for part in tree.values)
    elif isinstance(tree, ast.Constant) and isinstance(tree.value, str):
        yield tree.value
    elif not isinstance(tree, ast.Expr) and getattr(tree, "arg", "") != "seen_as":  # a docstring, and a symptom
        for child in ast.iter_child_nodes(tree):
            yield from texts(child)


def uncautioned(text):
    said = " ".join(cautions.of_fix(text)).lower()
    return [step for step, word in DISRUPTIVE.items() if re.search(step, text) and not re.search(word.lower(), said)]


def test_every_disruptive_step_in_the_sources_gets_its_caution():
    assert [each for each in PATTERNS if not any(CORE.glob(each))] == []
    found = [text for each in PATTERNS for path in CORE.glob(each) for text in texts(ast.parse(path.read_text()))]
    assert sum(bool(cautions.of_fix(text)) for text in found) > 50
    assert {text: uncautioned(text) for text in found if uncautioned(text)} == {}


@pytest.mark.parametrize(
    ("fix", "said"),
    [
        ("Run `systemctl restart containerd.service docker.service`.", ["usually outlive", "stops its containers"]),
        ("Run `systemctl restart site-job.service`.", ["ends what runs in it"]),
        ("Run `systemctl enable x.service`.", ["reloads systemd"]),
        ("Run `systemctl enable --no-reload x.service && systemctl start x.service`.", []),
        ("Run `nvidia-smi -i 0 -rgc`; `journalctl -r` has the log.", []),
    ],
)
def test_the_cautions_of_a_command(fix, said):
    found = cautions.of_fix(fix)
    assert len(found) == len(said) and all(words in caution for words, caution in zip(said, found))


def test_a_running_node_gets_the_caution_and_an_image_does_not():
    state = changed(HEALTHY, driver={"library_version": ""})
    live, image = (
        next(each for each in diagnose.diagnose(state, image) if each.id == "driver.not_installed").fix
        for image in (False, True)
    )
    assert live.startswith(f"{image}\nCaution: ") and "Caution" not in image


def commands(fix):
    return re.search("`(.*?)`", fix)[1].split(" && ")


def test_a_reset_first_removes_the_nodes_own_clients_and_then_brings_them_back(live):
    """Persistence alone gets `In use by another client` (NVIDIA/NVSentinel#1690)."""
    active = {**HEALTHY.systemd.active, "nvidia-dcgm.service": "active"}
    fix = findings(examined(live, PENDING, systemd={"active": active}))["health.remap_pending"].fix
    assert commands(fix) == [
        "systemctl stop nvidia-dcgm.service",
        *(f"nvidia-smi -i {SECOND} {option}" for option in ("-pm 0", "-r", "-pm 1")),
        "systemctl start nvidia-dcgm.service",
    ]
    assert uncautioned(fix) == [] and "erases their MIG instances" in fix


@pytest.mark.parametrize(
    "state",
    [
        node(PENDING, parts={"mig": StoredConfig({"layout": []})}),
        changed(H100, fabric={"units": unit()}, smi=reporting("", "", condition=Condition(repairs_pending=("row",)))),
    ],
    ids=["the boot restores MIG", "behind switches, with no Fabric Manager"],
)
def test_where_one_reset_would_not_do_the_fix_is_a_reboot(state):
    fix = findings(state)["health.remap_pending"].fix
    assert "reboot" in fix and "`" not in fix


def test_a_reboot_that_one_gpu_asks_for_goes_before_anothers_restart_of_imex():
    asking = [reporting(condition=Condition(recovery=each))["gpus"][0] for each in ("Reboot", "Recover IMEX Domain")]
    state = changed(HEALTHY, smi={"gpus": (asking[0], changed(asking[1], address=SECOND))})
    assert findings(state)["health.reset_required"].fix.startswith("Drain the node and reboot it.")


def test_a_module_with_no_signature_has_no_certificate_to_enrol():
    state = changed(HEALTHY, kernels=changed(kernels(kernel()), signatures_enforced=True))
    found = findings(state)["driver.secure_boot"]
    assert "is not signed" in found.evidence[0]
    assert "mokutil" not in found.fix and "nvidia_driver_signing_key" in found.fix


def test_cuda_error_3_gets_the_workaround_of_nvidias_release_notes(live):
    """NVIDIA/open-gpu-kernel-modules#947: nvidia-smi works, and the kernel's log is quiet."""
    said = json.dumps([{"address": "", "outcome": "error", "call": "cuInit", "code": 3}])
    fix = findings(examined(live, cuda=said))["health.cuda_failed"].fix
    assert all(
        each in fix for each in ("options nvidia_uvm uvm_disable_hmm=1", "nvidia_modules_uvm_options", "nokaslr")
    )
