"""`gpunode wait`, which returns once the GPUs are usable."""

from __future__ import annotations

import argparse
import os
import time
from dataclasses import replace
from typing import Callable, Sequence

from ..base import layout
from ..base.check import declared_in
from ..base.errors import NodeError
from ..base.finding import FAIL, PASS, Finding, failures
from ..base.host import Host
from ..base.output import complain, say
from ..concerns.fabric import checks as fabric
from ..concerns.fabric.boot import await_manager
from ..concerns.fabric.probe import with_fabric
from ..concerns.health.checks import condition, presence
from ..concerns.health.checks import kernel_log as log_checks
from ..concerns.health.checks.cuda import computes
from ..concerns.health.probe import cuda
from ..concerns.health.probe import node as health
from ..concerns.health.state import Health
from ..concerns.modules.checks import usable
from ..concerns.persistenced.boot import await_daemon
from ..node_state import State
from ..system.gpus.probe import hardware, smi
from ..system.steps.apply.perform import PAUSE_SHARE
from ..system.systemd.probe.unit_files import Units

HELP = "return 0 once the GPUs are usable, and 2 if they are not in time"
POLL_INTERVAL = 1.0
# Less would call a sound GPU hung. With its grace, this stays within the margin of the unit's own time-out.
LEAST_FOR_CUDA = 10
MAX_TIMEOUT = 86400
HEALTH_CHECKS = (*declared_in(presence, log_checks, condition), computes)


def _faults(state: State, of_fabric: Sequence[Finding] = ()) -> list[Finding]:
    """What keeps jobs from the GPUs, or would without its waiver."""
    of_hardware = (check(state) for check in HEALTH_CHECKS if check.blocks_ready)
    return state.waivers.applied(failures((*usable.findings(state), *of_hardware, *of_fabric)))


def _attempt(host: Host, state: State, time_for: Callable[[float], float]) -> tuple[State, list[Finding]]:
    """The state, and its faults. The cheapest probe runs first, and none after a failure."""
    if not usable.obstacles(state):
        state = hardware.with_smi(host, state, max(time_for(smi.DEFAULT_TIMEOUT), POLL_INTERVAL))
    found = health.hardware(host, state)
    state = replace(state, health=found)
    faults = _faults(state)
    # Before Fabric Manager's turn, CUDA cannot start.
    if failures(faults) or os.environ.get(layout.FABRIC_IS_LATE):
        return state, faults
    state = with_fabric(host, state, Units(host))
    of_fabric = fabric.obstacles(state)
    if failures(state.waivers.applied(of_fabric)):
        return state, _faults(state, of_fabric)
    tried = cuda.probe(host, state, max(time_for(cuda.DEFAULT_TIMEOUT), LEAST_FOR_CUDA))
    state = replace(state, health=replace(found, cuda=tried))
    return state, _faults(state, of_fabric)


def _explained(host: Host, state: State, faults: list[Finding]) -> list[str]:
    from ..base import causes  # here, to spare a sound boot
    from ..base.report import problems
    from ..system.kernels.probe import kernel_log
    from ..workflows.doctor import cautions

    logged = replace(state.health or Health(), log=kernel_log.probe(host))
    state = replace(state, health=logged, kernels=hardware.installed_kernels(host))
    reasons = state.waivers.applied(failures(check(state) for check in HEALTH_CHECKS if check.shown_by_wait))
    return problems(cautions.added(causes.weighed(state, faults + reasons)))


def _waived(faults: list[Finding]) -> list[str]:
    if not faults:
        return []
    from ..base.report import waived  # here, to spare a sound boot

    return waived(faults)


def _await_daemons(host: Host) -> None:
    """Waits for the daemons in this process, since starting another would cost the boot more than they take."""
    for step in (await_daemon, await_manager) if os.environ.get(layout.FABRIC_IS_FIRST) else (await_daemon,):
        try:
            step(host)
        except (NodeError, OSError) as error:
            complain(f"gpunode: {error}")  # the checks that follow report the fault


def run(host: Host, arguments: argparse.Namespace) -> str:
    if arguments.at_boot:
        _await_daemons(host)
    started = time.monotonic()
    deadline = started + arguments.timeout

    def time_for(usual: float) -> float:
        return deadline - time.monotonic() if arguments.timeout else usual

    before: tuple[State, list[Finding]] | None = None
    while True:
        state, hurried = hardware.gather_running(host), time_for(smi.DEFAULT_TIMEOUT) < smi.DEFAULT_TIMEOUT
        if not state.own_gpus:
            complain("There is no NVIDIA GPU to wait for.")
            return FAIL
        state, faults = _attempt(host, state, time_for)
        if not failures(faults):
            say("The GPUs are usable.", *_waived(faults))
            return PASS
        if time.monotonic() + POLL_INTERVAL >= deadline:
            # Over many GPUs, a sound nvidia-smi takes longer than the last attempt has left.
            if before and hurried and state.smi.status == "timed_out":
                state, faults = before[0], before[1]
            complain(f"The GPUs are not usable after {arguments.timeout} s.", *_explained(host, state, faults))
            return FAIL
        before = state, faults
        time.sleep(min(POLL_INTERVAL, (time.monotonic() - started) * PAUSE_SHARE))


def seconds(text: str) -> int:
    if not 0 <= int(text) <= MAX_TIMEOUT:
        raise argparse.ArgumentTypeError(f"must be 0 to {MAX_TIMEOUT} seconds")
    return int(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--timeout", type=seconds, default=120, metavar="SECONDS", help="how long to wait; 0 checks once; default: 120"
    )
    parser.add_argument("--at-boot", action="store_true", help=argparse.SUPPRESS)
