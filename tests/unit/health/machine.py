"""A healthy node with two GPUs, to be examined through the real probes after a fault was planted in it."""

from dataclasses import replace
from xml.etree import ElementTree

from plugins.module_utils.base import causes
from plugins.module_utils.base.host import Result
from plugins.module_utils.concerns.health.probe import node as health
from plugins.module_utils.system.gpus.probe import smi
from plugins.module_utils.workflows.doctor import diagnose
from tests.unit.builders import HEALTHY, changed, gpu
from tests.unit.health.log_lines import LOADING, xid  # noqa: F401

FIRST, SECOND = "0000:00:1e.0", "0000:00:1f.0"
BOOT = "[    0.000000] Linux version 6.12.9-amd64\n"
WIDTH = "pci/pci_gpu_link_info/link_widths/current_link_width"
VIRTUALIZATION = "gpu_virtualization_mode/virtualization_mode"
USUAL = {
    "persistence_mode": "Enabled",
    "compute_mode": "Default",
    "performance_state": "P0",
    VIRTUALIZATION: "None",
    WIDTH: "16x",
    "pci/pci_gpu_link_info/link_widths/max_link_width": "16x",
}


def stamped(*lines, start=100):
    return "".join(f"[{start + index:5}.000000] {line}\n" for index, line in enumerate(lines))


def report(gpus):
    """Address -> {path of an element: its text}."""
    log = ElementTree.Element("nvidia_smi_log")
    for address, values in gpus.items():
        top = ElementTree.SubElement(log, "gpu", id="0000" + address.upper())
        for path, text in {**USUAL, "uuid": f"GPU-{address}", **values}.items():
            element = top
            for tag in path.split("/"):
                element = ElementTree.SubElement(element, tag) if element.find(tag) is None else element.find(tag)
            element.text = text
    return ElementTree.tostring(log, encoding="unicode")


def node(second=(), **changes):
    """`second` is what nvidia-smi says of the second GPU, or None when it does not list it."""
    listed = smi.parse(report({FIRST: {}, **({} if second is None else {SECOND: dict(second)})}))
    return changed(HEALTHY, **{"gpus": (gpu(), gpu(slot="1f")), "smi": listed, **changes})


def examined(tree, second=(), log=(), cuda=None, **changes):
    state = node(second, **changes)
    tree.put("/proc/uptime", "1000.50 7000.00\n")
    tree.answer("dmesg", log if isinstance(log, Result) else BOOT + stamped(LOADING, *log))
    fine = ", ".join(f'{{"address": "{each}", "outcome": "ok"}}' for each in ("", FIRST, SECOND))
    tree.answer("GPUNODE_CUDA_CHECK", cuda or f"[{fine}]\n")
    return replace(state, health=health.probe(tree, state, kernel=True))


def findings(state):
    return {each.id: each for each in diagnose.diagnose(state)}


def leading(state):
    return causes.leading(diagnose.diagnose(state))


def said(finding):
    return " ".join([finding.summary, *finding.evidence, finding.fix])
