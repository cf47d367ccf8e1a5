"""The time and the controller's memory that each further node costs, from 3 nodes to 30."""

import multiprocessing
import resource
from concurrent.futures import ThreadPoolExecutor

from tests.bench.measure import cost, stock_ansible, verdict
from tests.bench.no_change import provision, provision_again
from tests.lab import nodes

FEW, MANY = 3, 30
# A thousand nodes then add 500 MiB. Peaks differ by a few MiB from run to run, which is 0.1 MiB a node.
MOST_MIB_PER_NODE = 0.5
RUNS = {"first run": provision, "second run": provision_again}


def measured(title, names):
    """A run's cost and peak memory. Call it in a new process, since the peak of a process's children never falls."""
    spent = cost(lambda: RUNS[title](names), *names)
    return spent, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024


def fleet_costs(count):
    """For each run, the seconds and the MiB of the controller's largest process."""
    names = [f"node{count}-{index}" for index in range(count)]
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(lambda name: nodes.start(name, shapes=["no-docker"]), names))
    figures = {}
    for title in RUNS:
        with stock_ansible(), multiprocessing.get_context("fork").Pool(1) as process:
            spent, memory = process.apply(measured, (title, names))
        print(f"{count} nodes, {title}: {spent}; {memory:.0f} MiB")
        figures[title] = spent.wall, memory
    nodes.remove()
    return figures


def scales(title, few, many):
    """Whether the nodes that were added are cheap. Ansible's fixed cost would hide that in a mean over all nodes."""
    seconds, memory = ((large - small) / (MANY - FEW) for small, large in zip(few, many))
    met = [
        verdict(f"{title}, time of a further node against one of {FEW}", seconds / (few[0] / FEW), at_most=1),
        verdict(f"{title}, memory for a further node", memory, at_most=MOST_MIB_PER_NODE, unit="MiB"),
    ]
    return all(met)


def main():
    nodes.ssh_key()  # before the threads need it
    few, many = fleet_costs(FEW), fleet_costs(MANY)
    met = [scales(title, few[title], many[title]) for title in RUNS]
    return all(met)
