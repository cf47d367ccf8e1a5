"""gpunode.core.upgrade with a node's own steps replaced by tasks that only say what they stand for.

A host's `fails` and `vanishes` list the steps at which it fails or becomes unreachable.
"""

import json
import re
import shutil

from . import controller
from .shell import PROJECT

SAY = {"ansible.builtin.debug": {"msg": "<{{ inventory_hostname }} {{ act }}>"}}
FAIL = {"ansible.builtin.fail": {"msg": "{{ act }} went wrong"}, "when": "act in fails | default([])"}
VANISH = {"ansible.builtin.raw": "true", "when": "act in vanishes | default([])", "check_mode": False}


def act(name, **facts):
    return [{"vars": {"act": name}, "block": [SAY, FAIL, VANISH, {"ansible.builtin.set_fact": facts or {"_": 0}}]}]


STAND_INS = {
    "gpunode_common/tasks/main": act(
        "facts", __gpunode_common_plan={"proceed": "{{ gpu | default(true) }}"}, ansible_facts={"gpunode": {}}
    ),
    "gpunode_common/tasks/verify": act("doctor"),
    "gpunode_upgrade/tasks/plan": act(
        "plan",
        __gpunode_upgrade_plan={
            "needed": "{{ needed | default(true) }}",
            "before": "1.0",
            "after": "{{ after | default('595.71.05') }}",
            "steps": ["Swap"],
        },
    ),
    "gpunode_upgrade/tasks/prepare": act(
        "prepare", __gpunode_upgrade_prepared={"needed": "{{ behind | default(true) }}", "after": "595.71.05"}
    ),
    "gpunode_upgrade/tasks/swap": act("swap"),
    "gpunode_upgrade/tasks/roll_back": act("roll_back", __gpunode_upgrade_rolled_back={"changed": True}),
    "gpunode_upgrade/tasks/finish": act("finish"),
}


class StubbedRollout:
    def __init__(self, directory):
        self.directory = directory
        collection = directory / "ansible_collections/gpunode/core"
        for folder in ("meta", "playbooks", "plugins", "roles"):
            shutil.copytree(PROJECT / folder, collection / folder)
        for name, tasks in STAND_INS.items():
            (collection / f"roles/{name}.yml").write_text(json.dumps(tasks))
        for name in ("drain", "resume", "verify"):
            (directory / f"{name}.yml").write_text(json.dumps(act(name)))
        (directory / "ssh").write_text("#!/bin/sh\nexit 255\n")
        (directory / "ssh").chmod(0o755)

    def run(self, hosts, *arguments, **variables):
        """The variables, less their prefix, are the group's."""
        shared = {"lab_ssh": True, "ansible_ssh_executable": str(self.directory / "ssh")}
        shared |= {f"gpunode_upgrade_{name}": value for name, value in variables.items()}
        inventory = self.directory / "hosts.json"
        inventory.write_text(json.dumps({"gpu": {"hosts": hosts, "vars": shared}}))
        env = {"ANSIBLE_COLLECTIONS_PATH": str(self.directory)}
        return controller.playbook("gpunode.core.upgrade", [], "-i", str(inventory), *arguments, env=env)


def acts(done):
    """Host -> its steps after the planning, in the order in which the hosts began."""
    taken = {}
    for name, step in re.findall(r"<([\w-]+) (\w+)>", done.output):
        if step not in ("facts", "plan"):
            taken[name] = f"{taken.get(name, '')} {step}".strip()
    return taken
