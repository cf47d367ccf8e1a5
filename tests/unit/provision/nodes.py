"""A node in a directory, planned for as the roles do it."""

import json
from dataclasses import asdict, replace

from plugins.module_utils.base import records
from plugins.module_utils.base.changes import from_data
from plugins.module_utils.concerns.modules import probe as modules_probe
from plugins.module_utils.registry.concerns import optional_concerns, restoring_concerns
from plugins.module_utils.system.packages.state import Record
from plugins.module_utils.system.steps.apply import files
from plugins.module_utils.system.stored_config import probe as parts
from plugins.module_utils.system.systemd.probe import systemd
from plugins.module_utils.system.systemd.probe.unit_files import Units
from plugins.module_utils.workflows.provision import probe as kept_probe
from plugins.plugin_utils import rendering, run_plan
from plugins.plugin_utils.planning import BY_NAME, Planner
from tests.unit.builders import HEALTHY, VERSION, changed

CONCERNS = ("modules", "persistenced", "fabric", "readiness", "settings", "mps", "gres", "dcgm")
PROGRAMS = {name: f"/usr/bin/{name}" for name in ("nvidia-cuda-mps-control", "nvidia-cuda-mps-server")}
BASE = changed(
    HEALTHY,
    platform={"architecture": "x86_64"},
    driver={"programs": {**HEALTHY.driver.programs, **PROGRAMS}},
    mps=dict(zip(("control", "server"), PROGRAMS.values())),
)

OURS = changed(BASE, platform={"record": Record("distro", VERSION, "proprietary", complete=True)})


def record_path(role):
    return records.VARIABLES.format(role=role)


class Node:
    """Plans as the roles do, from what the probes find, and writes the planned files."""

    def __init__(self, host, state=BASE):
        self.host, self.state = host, state

    def planner(self, variables):
        own = systemd.probe(self.host, Units(self.host), (), [each.boot_unit for each in restoring_concerns()])
        seen = {name: getattr(own, name) for name in ("own_units", "consumers", "metrics_file")}
        state = replace(
            changed(self.state, systemd=seen),
            parts=parts.probe(self.host, [each.name for each in optional_concerns()]),
            peermem=modules_probe.peermem(self.host),
        )
        facts = json.loads(json.dumps({**asdict(state), "kept": kept_probe.probe(self.host)}))
        play = {"gpunode_mode": "image", "__gpunode_common_environment": {}, **variables}
        return Planner(facts, play, read_file=lambda path: "")

    def plans(self, concerns=CONCERNS, **variables):
        return run_plan.plan_run(self.planner(variables), [BY_NAME[name] for name in concerns], [], {})["plans"]

    def run(self, concerns=CONCERNS, **variables):
        """The paths that changed."""
        planned = [file for plan in self.plans(concerns, **variables).values() for file in plan["files"]]
        filled = (rendering.for_module(from_data(each)) for each in planned if each["kind"] != "command")
        entries = [
            files.Entry(each["path"], each.get("content", "").encode() or None, each.get("link", "")) for each in filled
        ]
        return {wanted.path for _, wanted in files.converge(self.host, entries, check_mode=False)}

    def forget(self):
        """As release 1.0.0 left a node."""
        for path in self.host.paths("/etc/gpunode", "*.variables.json"):
            self.host.remove(path)

    def config(self, concern):
        return parts.read_stored(self.host, concern)
