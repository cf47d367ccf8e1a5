"""A `provision` that changes nothing, against a playbook of 11 pings, over SSH."""

import re
from functools import partial

from tests.bench.measure import cost, in_turns, stock_ansible, succeeded, verdict
from tests.lab import controller, nodes
from tests.lab.shell import LabError

OVER_SSH = {"lab_ssh": True}
PINGS, ROUNDS, MOST_EXECUTIONS = 11, 7, 2
EVERYTHING = {
    "nvidia_settings_gpus": [0, 1, 2, 3],
    "nvidia_settings_power_limit": 500,
    "nvidia_mig_layout": [{"gpus": [0], "devices": {"3g.40gb": 2}}],
    "nvidia_mps_enabled": True,
    "nvidia_mps_gpus": [2],
    "nvidia_mps_active_thread_percentage": 50,
    "slurm_gres_enabled": True,
    "nvidia_dcgm_enabled": True,
    "nccl_settings": {"NCCL_DEBUG": "WARN"},
}
# Each node's shapes, variables and target. With NVSwitches and Docker, every default role has something to keep.
# The role rdma is on wherever there are adapters.
CASES = {"default": (["fabric"], {}, 0.6), "everything": (["fabric", "mps", "rdma"], EVERYTHING, 0.75)}


def provision(names, *arguments, variables=None):
    return succeeded(controller.provision(names, *arguments, variables={**OVER_SSH, **(variables or {})}))


def provision_again(names, *arguments, variables=None):
    done = provision(names, *arguments, variables=variables)
    if done.changed:
        raise LabError(f"A second run changed something:\n{done.output}")
    return done


def ping(names, *arguments):
    succeeded(controller.tasks(names, [{"ansible.builtin.ping": {}}] * PINGS, *arguments, variables=OVER_SSH))


def against_pings(name, variables, pipelining):
    again = partial(provision_again, [name], variables=variables)
    cases = {name: partial(cost, again, name), "pings": partial(cost, partial(ping, [name]), name)}
    with stock_ansible(pipelining):
        print(f"Pipelining {'on' if pipelining else 'off'}")
        ours, pings = in_turns(cases, ROUNDS if pipelining else 3).values()
    print(f"CPU time against the pings: {ours.cpu / pings.cpu:.2f} x")
    return ours.wall / pings.wall


def compared(name, shapes, variables, most):
    nodes.start(name, profile="8xh100", shapes=shapes)
    provision([name], variables=variables)
    output = provision_again([name], "-vvv", variables=variables).output
    executions = len(re.findall(r"SSH: EXEC .*BECOME-SUCCESS", output))
    if not executions:
        raise LabError("No remote execution was recognised in Ansible's output.")
    met = [
        verdict(f"{name}, remote executions", executions, at_most=MOST_EXECUTIONS, unit=""),
        verdict(f"{name}, time against the pings", against_pings(name, variables, True), at_most=most),
        verdict(f"{name}, without pipelining", against_pings(name, variables, False), at_most=most),
    ]
    nodes.remove()
    return all(met)


def main():
    met = [compared(name, *case) for name, case in CASES.items()]
    return all(met)
