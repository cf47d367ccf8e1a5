"""The installed doctor's own CPU time, and its growth with the kernel log and the units.

The first is of the command's process on a provisioned node, from its start to its end, without the programs that it
calls. For the growth, the node is a file tree whose programs answer at once.
"""

import json
import shlex
import statistics
import tempfile
import time
from pathlib import Path

from plugins.module_utils.workflows.doctor import diagnose, summary
from plugins.module_utils.workflows.doctor.probe import full_probe
from tests.bench.measure import succeeded, verdict
from tests.lab import controller, nodes
from tests.lab.shell import LabError
from tests.unit import live_node

USUAL_LOG_LINES, USUAL_UNITS = 2_000, 300
SCALE, ROUNDS = 10, 5
SLACK = 1.3
STARTS, MOST_SECONDS = 15, 0.3
DOCTOR, BARE_PYTHON = ["gpunode", "doctor", "--no-cuda"], ["python3", "-I", "-c", "pass"]
# Prints a program's seconds. Until it is reaped, a process keeps its CPU clock, which counts its threads and no child.
TIMED = """
import ctypes, json, os, subprocess, sys, time
start = time.monotonic()
child, clock = subprocess.Popen(sys.argv[1:], stdout=sys.stderr), ctypes.c_int()
assert ctypes.CDLL(None).clock_getcpuclockid(child.pid, ctypes.byref(clock)) == 0
os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
wall, own = time.monotonic() - start, time.clock_gettime(clock.value)
_, status, usage = os.wait4(child.pid, 0)
print(json.dumps([own, usage.ru_utime + usage.ru_stime - own, wall]))
sys.exit(os.waitstatus_to_exitcode(status))
"""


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


def timed(argv):
    """The program's own CPU time, that of the programs it calls, and its wall time."""
    done = nodes.shell("node", shlex.join(["python3", "-c", TIMED, *argv]))
    if done.returncode:
        raise LabError(f"{shlex.join(argv)} failed:\n{done.stderr}")
    return json.loads(done.stdout)


def installed():
    nodes.start("node", profile="8xh100", shapes=["fabric"])
    succeeded(controller.provision(["node"]))
    doctor, python = zip(*((timed(DOCTOR), timed(BARE_PYTHON)) for _ in range(STARTS)))
    own, called, wall = map(statistics.median, zip(*doctor))
    bare = statistics.median(each[0] for each in python)
    print(f"{shlex.join(DOCTOR)} on 8 H100s: {wall:.2f} s; CPU: its own {own:.2f} s, its programs' {called:.2f} s")
    print(f"Its own is {own / bare:.0f} times that of a bare start of Python, {bare:.3f} s")
    return verdict("its own CPU time", own, at_most=MOST_SECONDS, unit="s")


def grows_linearly():
    with tempfile.TemporaryDirectory() as scratch:
        trees = [node_at(Path(scratch, str(scale)), scale) for scale in (0, 1, SCALE)]
        # In turns, so that a busy moment hits every size alike.
        bare, usual, large = map(min, zip(*([examine(node) for node in trees] for _ in range(ROUNDS))))
    growth = (large - bare) / (usual - bare)
    calls = sum("nvidia-smi" in call.line for call in trees[1].calls)
    print(f"8 GPUs, {USUAL_UNITS} units, {USUAL_LOG_LINES} log lines: {usual:.2f} s, {calls} nvidia-smi call(s)")
    print(f"{SCALE} times the units and lines: {large:.2f} s, {large / usual:.1f} times as long")
    print(f"A node with neither: {bare:.2f} s")
    return verdict(f"growth beyond that, where {SCALE} is linear", growth, at_most=SCALE * SLACK)


def main():
    return all([installed(), grows_linearly()])
