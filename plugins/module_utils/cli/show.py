"""`gpunode show`: what a node has, for people, for programs, or as the variables that adopt it."""

from __future__ import annotations

import argparse
import json

from ..base.finding import PASS, WARN
from ..base.host import Host
from ..base.output import say
from ..workflows.doctor.probe import full_probe
from ..workflows.show import pages, probe

HELP = "print the driver, MIG layout, limits, MPS and engines; exits 1 if a part was not seen"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print them as JSON")
    form.add_argument("--vars", action="store_true", help="print them as the collection's variables, for host_vars")


def run(host: Host, arguments: argparse.Namespace) -> str:
    state = full_probe.read_state(host, cuda=False)
    if arguments.vars:
        adopted, unseen = probe.adoptions(host, state)
        say(*pages.as_variables(adopted, unseen))
        return WARN if unseen else PASS
    described = probe.descriptions(host, state)
    if arguments.json:
        say(json.dumps(pages.as_data(described), indent=2))
    else:
        say(*pages.as_text(described))
    return WARN if any(each.unseen for each in described.values()) else PASS
