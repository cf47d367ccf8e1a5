"""The growth of the fleet report's cost, to write and to open, from 100 nodes of 8 GPUs to 1,000.

The results are those of the real checks. A real play registers them and writes the report, and no host is contacted.
"""

import json
import random
import statistics
import tempfile
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from plugins.module_utils.concerns.health.probe import node as health
from plugins.plugin_utils.drift.difference import DIFFERS, NONE, Difference, as_result
from tests.bench.measure import stock_ansible, succeeded, verdict
from tests.lab import browser, controller
from tests.unit import fleets
from tests.unit.builders import Tree, changed
from tests.unit.health import log_lines, machine

FEW, MANY = 100, 1000
ROUNDS, SLACK = 5, 1.3
# The shares of the nodes that have faults, that drift and that cannot be reached.
DAYS = {"usual day": (0.05, 0.05, 0.01), "bad day": (1, 1, 0.05)}
XIDS = (13, 31, 48, 63, 74, 79, 92, 94, 95, 119)
H100 = fleets.tuned([700.0])
# The page has no script. A reader unfolds a cause and the healthy hosts, and follows a cell to its evidence.
CLICKED = ("#causes summary", "#quiet summary", ".grid a.mark")
PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


def faulty(tree, chance):
    """Its kernel log is its own, so that no two nodes have the same evidence."""
    lost = changed(H100, smi={"gpus": tuple(chance.sample(H100.smi.gpus, 7))})
    state = chance.choice((lost, fleets.MISMATCH, fleets.NOT_READY, fleets.NEWER_KERNEL, fleets.tuned([500.0])))
    lines = (
        log_lines.xid(code, f"pid={chance.randrange(10**6)}, name=python, ", chance.choice(H100.gpus).address)
        for code in chance.choices(XIDS, k=6)
    )
    tree.answer("dmesg", machine.BOOT + machine.stamped(log_lines.LOADING, *lines, start=chance.randrange(900)))
    return replace(state, health=health.probe(tree, state, kernel=True))


def drift(chance):
    watts = Difference("change nvidia_settings_power_limit", str(chance.randrange(400, 700, 10)), "700")
    files = (Difference(f"write /etc/gpunode/{each}.json", "another content or mode") for each in "abcdefgh")
    return as_result(DIFFERS, chance.sample([watts, *files], 3))


def store_results(folder, size, shares):
    tree, chance, healthy = Tree(folder / "node", live=True), random.Random(1), fleets.result(H100)
    tree.put("/proc/uptime", "1000.50 7000.00\n")
    names = [f"gpu{number:04}" for number in range(size)]
    broken, drifted, away = (set(chance.sample(names, round(share * size))) for share in shares)
    for task in ("doctor", "drift"):
        (folder / task).mkdir()
    for name in names:
        examined = fleets.result(faulty(tree, chance)) if name in broken else healthy
        compared = {"drift": drift(chance) if name in drifted else as_result(NONE)}
        (folder / "doctor" / name).write_text(json.dumps(fleets.unreachable(name) if name in away else examined))
        (folder / "drift" / name).write_text(json.dumps({"skipped": True} if name in away else compared))
    return names


def write_report(folder, names):
    tasks = [
        {"replay": {"folder": str(folder / task)}, "register": task, "ignore_unreachable": True}
        for task in ("doctor", "drift")
    ]
    given = {"registered": "doctor", "compared": "drift", "directory": str(folder)}
    costed = {"name": "gpunode.core.fleet_report", "args": given, "costs": str(folder / "costs")}
    play = {"hosts": "all", "gather_facts": False, "tasks": [*tasks, {"costed": costed, "run_once": True}]}
    (folder / "play.yml").write_text(json.dumps([play]))
    plugins = {"ANSIBLE_ACTION_PLUGINS": str(Path(__file__).with_name("actions"))}
    with stock_ansible():
        succeeded(controller.run_playbook(str(folder / "play.yml"), "-i", ",".join(names), env=plugins))
    seconds, memory = json.loads((folder / "costs").read_text())
    return {
        "CPU-seconds to write": seconds,
        "MiB of the process that writes": memory,
        **{f"MiB of {name}": (folder / name).stat().st_size / 2**20 for name in ("doctor.html", "doctor.json")},
    }


def until_painted(tab):
    """The CPU time of the page's main thread so far. A reader waits for that, and a busy machine disturbs it little."""
    tab.call("Runtime.evaluate", expression=PAINTED, awaitPromise=True)
    return next(each["value"] for each in tab.call("Performance.getMetrics")["metrics"] if each["name"] == "ThreadTime")


def read_report(tab, page):
    tab.open(page)
    spent = [until_painted(tab)]
    for selector in CLICKED:
        tab.ask(f"document.querySelector('{selector}')?.click()")
        spent.append(until_painted(tab))
    return spent[0], max(after - before for before, after in pairwise(spent))


def costs(tab, size, shares):
    with tempfile.TemporaryDirectory() as scratch:
        figures = write_report(Path(scratch), store_results(Path(scratch), size, shares))
        rounds = [read_report(tab, Path(scratch, "doctor.html")) for _ in range(ROUNDS)]
    opening, click = map(statistics.median, zip(*rounds))
    return {**figures, "CPU-seconds to open": opening, "CPU-seconds of the slowest click": click}


def main():
    met = []
    with browser.chromium() as tab:
        tab.call("Performance.enable")
        for day, shares in DAYS.items():
            few, many = costs(tab, FEW, shares), costs(tab, MANY, shares)
            for name in few:
                title = f"{day}, {name}, from {few[name]:.2f} to {many[name]:.2f}"
                met.append(verdict(title, many[name] / few[name], at_most=MANY / FEW * SLACK))
    return all(met)
