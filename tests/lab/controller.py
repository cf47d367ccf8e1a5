"""The Ansible side of the lab: the collection installed as users install it, and playbook runs against nodes."""

import json
import os
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from .shell import PROJECT, run, say

INVENTORY = Path(__file__).with_name("inventory.yml")


def install(source, collections):
    elsewhere = {**os.environ, "ANSIBLE_COLLECTIONS_PATH": str(collections)}
    run(
        "ansible-galaxy",
        "collection",
        "install",
        "--force",
        source,
        "-p",
        collections,
        env=elsewhere,
        stdin=subprocess.DEVNULL,
    )


def install_tarball(collections):
    say("building the collection and installing it outside the checkout")
    run("ansible-galaxy", "collection", "build", "--output-path", collections, PROJECT, stdin=subprocess.DEVNULL)
    install(next(collections.glob("*.tar.gz")), collections)


def environment(collections):
    return {
        "ANSIBLE_COLLECTIONS_PATH": collections,
        "ANSIBLE_HOME": collections,  # Molecule's state goes there, and must not outlive the nodes of a killed run
        "ANSIBLE_CONFIG": str(INVENTORY.with_name("ansible.cfg")),
        "ANSIBLE_CALLBACK_PLUGINS": str(INVENTORY.with_name("callbacks")),
        "ANSIBLE_PIPELINING": "true",
        "ANSIBLE_INJECT_FACT_VARS": "false",
        "ANSIBLE_ALLOW_EMBEDDED_TEMPLATES": "false",
        "ANSIBLE_DISPLAY_SKIPPED_HOSTS": "false",
        "ANSIBLE_CALLBACK_RESULT_FORMAT": "yaml",
    }


@dataclass
class Run:
    rc: int
    output: str

    @property
    def text(self):
        """The output on one line, since Ansible folds long messages."""
        return " ".join(self.output.split())

    @property
    def changed(self):
        return sum(map(int, re.findall(r" changed=(\d+) +unreachable=", self.output)))


def playbook(name, nodes, *arguments, **options):
    return run_playbook(name, "-i", ",".join(nodes) + ",", "-i", str(INVENTORY), *arguments, **options)


def run_playbook(name, *arguments, variables=None, env=None, show=False):
    """With no inventory but what the arguments name."""
    argv = ["ansible-playbook", name, "-e", json.dumps(variables or {}), *arguments]
    with tempfile.TemporaryDirectory() as outside:
        child = subprocess.Popen(
            argv,
            cwd=outside,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        lines = []
        for line in child.stdout:
            lines.append(line)
            if show:
                print(line, end="", flush=True)
        return Run(child.wait(), "".join(lines))


def provision(nodes, *arguments, **options):
    return playbook("gpunode.core.provision", nodes, *arguments, **options)


def tasks(nodes, listed, *arguments, **options):
    """Run a play of the given tasks, as a user would write it."""
    with tempfile.NamedTemporaryFile("w", suffix=".yml") as file:
        json.dump([{"hosts": "all", "become": True, "gather_facts": False, "tasks": listed}], file)
        file.flush()
        return playbook(file.name, nodes, *arguments, **options)


def role(nodes, name, *arguments, **options):
    return tasks(nodes, [{"ansible.builtin.include_role": {"name": f"gpunode.core.{name}"}}], *arguments, **options)
