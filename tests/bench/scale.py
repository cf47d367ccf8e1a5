"""What each further node costs the controller, from 3 nodes to 30, and the memory of all its forks."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

from tests.bench.measure import cost, in_turns, stock_ansible, verdict
from tests.bench.no_change import PINGS, ping, provision, provision_again
from tests.lab import nodes

FEW, MANY, ROUNDS = 3, 30, 3
USUAL_FORKS = 5
MOST_PINGS = 6
# A thousand nodes then add 500 MiB. Peaks differ by a few MiB from run to run, which is 0.1 MiB a node.
MOST_MIB_PER_NODE = 0.5
SAMPLE_SECONDS = 0.05


def descendants():
    """The name of each process that this one has started, however indirectly, by its id."""
    listed = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            name, __, rest = path.read_text().partition("(")[2].rpartition(")")
            listed[int(path.parent.name)] = name, int(rest.split()[1])
    found, parents = {}, {os.getpid()}
    while children := {pid: name for pid, (name, parent) in listed.items() if parent in parents}:
        found.update(children)
        parents = set(children)
    return found


def mib_of(pid):
    """The proportional set size, in which pages that forks share count once in all."""
    with suppress(OSError, IndexError):
        return int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("\nPss:")[1].split()[0]) / 1024
    return 0


def peak_memory(action):
    """The MiB of all the processes that `action` starts, and how many forks of Ansible there were at that time."""
    peak, ended = (0, 0), threading.Event()

    def watch():
        nonlocal peak
        while not ended.wait(SAMPLE_SECONDS):
            found = descendants()
            peak = max(peak, (sum(map(mib_of, found)), sum(name.startswith("ansible") for name in found.values()) - 1))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        action()
    finally:
        ended.set()
        watcher.join()
    return peak


def per_node(few, many):
    """Ansible's fixed cost would hide this in a mean over all nodes."""
    return (many - few) / (MANY - FEW)


def first_run(names):
    few, many = (cost(partial(provision, each), *each) for each in (names[:FEW], names[FEW:]))
    print(f"First run of {FEW} nodes: {few}\nFirst run of {MANY - FEW} more: {many}")
    ratio = (many.wall / (MANY - FEW)) / (few.wall / FEW)
    return verdict(f"first run, time for one of {MANY - FEW} nodes against one of {FEW}", ratio, at_most=1)


def controller_cpu(names):
    runs = {"no change": provision_again, f"{PINGS} pings": ping}
    cases = {
        f"{title}, {count} nodes": partial(cost, partial(run, names[:count]))
        for title, run in runs.items()
        for count in (FEW, MANY)
    }
    taken = [each.controller for each in in_turns(cases, ROUNDS).values()]
    ours, one_ping = per_node(*taken[:2]), per_node(*taken[2:]) / PINGS
    print(f"Controller's CPU time for a further node: {ours:.3f} s, and {one_ping:.3f} s for a ping")
    return verdict("no change, controller's CPU time for a further node", ours / one_ping, MOST_PINGS, unit="pings")


def memory(names):
    def peak(count, forks):
        mib, at_work = peak_memory(partial(provision_again, names[:count], f"--forks={forks}"))
        print(f"No change, {count} nodes, {forks} forks: {mib:.0f} MiB in all, with {at_work} at work")
        return mib, at_work

    few, many, usual, wide = peak(FEW, 1), peak(MANY, 1), peak(MANY, USUAL_FORKS), peak(MANY, MANY)
    print(f"A further fork: {(wide[0] - usual[0]) / max(wide[1] - usual[1], 1):.0f} MiB")
    return verdict("no change, memory for a further node", per_node(few[0], many[0]), MOST_MIB_PER_NODE, unit="MiB")


def main():
    nodes.ssh_key()  # before the threads need it
    names = [f"node{index}" for index in range(MANY)]
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(lambda name: nodes.start(name, shapes=["no-docker"]), names))
    with stock_ansible():
        met = [first_run(names), controller_cpu(names), memory(names)]
    return all(met)
