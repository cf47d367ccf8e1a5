"""The growth of the doctor's time with the kernel log and the units.

The node is a file tree whose programs answer at once, so all the CPU time is ours.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from plugins.module_utils.workflows.doctor import diagnose, summary
from plugins.module_utils.workflows.doctor.probe import full_probe
from plugins.plugin_utils import command
from tests.bench.measure import verdict
from tests.unit import live_node

USUAL_LOG_LINES, USUAL_UNITS = 2_000, 300
SCALE, ROUNDS = 10, 5
SLACK = 1.3


def kernel_log(lines):
    """One line in twenty is an application's Xid."""
    xid = "NVRM: Xid (PCI:0000:1{0}:00): 13, pid={1}, name=python, Graphics Exception"
    other = "docker0: port {0}(veth{1}) entered forwarding state"
    return "".join(f"[{n:5}.000000] {(other if n % 20 else xid).format(n % 8, n)}\n" for n in range(lines))


def node_at(root, scale):
    node = live_node.build(root)
    live_node.add_units(node, USUAL_UNITS * scale)
    node.answer("dmesg", kernel_log(USUAL_LOG_LINES * scale))
    return node


def examine(node):
    node.calls.clear()
    start = time.process_time()
    state = full_probe.read_state(node)
    summary.describe(state, diagnose.diagnose(state), summary.reboot_reasons(state, False))
    assert not state.gaps, state.gaps
    return time.process_time() - start


def start_up(program):
    before = os.times()
    subprocess.run([sys.executable, "-I", program, "doctor", "--help"], stdout=subprocess.DEVNULL, check=True)
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def main():
    with tempfile.TemporaryDirectory() as scratch:
        nodes = [node_at(Path(scratch, str(scale)), scale) for scale in (0, 1, SCALE)]
        # In turns, so that a busy moment hits every size alike.
        bare, usual, large = map(min, zip(*([examine(node) for node in nodes] for _ in range(ROUNDS))))
        program = Path(scratch, "gpunode")
        program.write_bytes(command.build())
        started = min(start_up(program) for _ in range(ROUNDS))
    growth = (large - bare) / (usual - bare)
    calls = sum("nvidia-smi" in call.line for call in nodes[1].calls)
    print(f"Starting the command from its archive: {started:.2f} s")
    print(f"8 GPUs, {USUAL_UNITS} units, {USUAL_LOG_LINES} log lines: {usual:.2f} s, {calls} nvidia-smi call(s)")
    print(f"{SCALE} times the units and lines: {large:.2f} s, {large / usual:.1f} times as long")
    print(f"A node with neither: {bare:.2f} s")
    return verdict(f"growth beyond that, where {SCALE} is linear", growth, at_most=SCALE * SLACK)
