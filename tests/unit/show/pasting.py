"""What a user does with the output of `gpunode show --vars`."""

from dataclasses import replace

import yaml

from plugins.module_utils.system.gpus.apply import gpus
from plugins.module_utils.system.stored_config import probe as stored_config
from plugins.module_utils.workflows.show import pages, probe
from tests.unit.provision.nodes import BASE, Node

CONCERNS = ("driver", "toolkit", "mig", "settings", "mps")


def state_of(machine):
    found = gpus.gather_facts(machine, "")
    return replace(BASE, gpus=found.gpus, smi=found.smi, parts=stored_config.probe(machine, ["mig", "settings"]))


def turn_on(machine, index):
    """Persistence mode would keep an A100 from its reset."""
    for option in ("-pm 0", "-mig 1", "-pm 1"):
        machine.smi(f"-i {index} {option}")
    assert machine.layouts()[index] == []


def printed(host, state):
    return "\n".join(pages.as_variables(*probe.adoptions(host, state)))


def comments(text):
    return " ".join(line[2:] for line in text.splitlines() if line.startswith("# "))


def pasted(host, state):
    return yaml.safe_load(printed(host, state)) or {}


def plans(host, state, variables):
    return Node(host, state).plans(CONCERNS, gpunode_mode="live", **variables)
