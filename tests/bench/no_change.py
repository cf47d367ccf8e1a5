"""A `provision` that changes nothing, against a playbook of 11 pings, over SSH."""

import re

from tests.bench.measure import cost, in_turns, stock_ansible, succeeded, verdict
from tests.lab import controller, nodes
from tests.lab.shell import LabError

NODE = "steady"
OVER_SSH = {"lab_ssh": True}
PINGS, ROUNDS = 11, 3


def provision(names, *arguments):
    return succeeded(controller.provision(names, *arguments, variables=OVER_SSH))


def provision_again(names, *arguments):
    done = provision(names, *arguments)
    if done.changed:
        raise LabError(f"A second run changed something:\n{done.output}")
    return done


def ping():
    succeeded(controller.tasks([NODE], [{"ansible.builtin.ping": {}}] * PINGS, variables=OVER_SSH))


def compare(pipelining):
    with stock_ansible(pipelining):
        cases = {"provision": lambda: cost(lambda: provision_again([NODE]), NODE), "pings": lambda: cost(ping, NODE)}
        print(f"Pipelining {'on' if pipelining else 'off'}")
        ours, pings = in_turns(cases, ROUNDS).values()
    print(f"CPU time against the pings: {ours.cpu / pings.cpu:.2f} x")
    return verdict("time against the pings", ours.wall / pings.wall, at_most=1.0)


def main():
    # With NVSwitches and Docker, every default role has something to keep.
    nodes.start(NODE, profile="8xh100", shapes=["fabric"])
    provision([NODE])
    executions = len(re.findall(r"SSH: EXEC .*BECOME-SUCCESS", provision_again([NODE], "-vvv").output))
    if not executions:
        raise LabError("No remote execution was recognised in Ansible's output.")
    return all([verdict("remote executions", executions, at_most=13, unit=""), compare(True), compare(False)])
