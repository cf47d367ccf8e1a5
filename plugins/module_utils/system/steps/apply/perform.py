"""Carries out the steps that plans list, singly or in stages."""

from __future__ import annotations

import os
import time
from typing import TYPE_CHECKING, Callable, Sequence

from ....base.errors import NodeError
from ....base.host import Host
from ....base.layout import AWAITS, GPU_RECORD, JOB_TIMEOUT
from ....base.output import say
from ...gpus.probe import smi
from ...processes.probe import processes
from ...systemd.catalog import advice_on
from ...systemd.probe import systemd
from .. import steps

if TYPE_CHECKING:  # making the state's classes is a third of a boot step's start
    from ....node_state import State

DAEMON_TIMEOUT = 60
LEAST_PAUSE, LONGEST_PAUSE = 0.01, 0.1
# Of the time waited so far, so that a short wait is not overslept.
PAUSE_SHARE = 0.05


def wait_until(condition: Callable[[], object], timeout: float, interval: float | None = None) -> bool:
    """Says whether the condition came true in time. Without an `interval`, the pauses grow with the wait."""
    started = time.monotonic()
    while not condition():
        waited = time.monotonic() - started
        if waited >= timeout:
            return False
        time.sleep(min(max(waited * PAUSE_SHARE, LEAST_PAUSE), LONGEST_PAUSE) if interval is None else interval)
    return True


def await_jobs(host: Host, units: Sequence[str], timeout: float, enough: Callable[[], object] = bool) -> bool:
    """Says whether the units' jobs ended in time, or got far enough."""
    return not units or wait_until(lambda: enough() or not systemd.has_jobs(host, units), timeout)


def await_units(host: Host, timeout: float = JOB_TIMEOUT, enough: Callable[[], object] = bool) -> bool:
    """Waits, in a boot step, for the units that its own unit names in the environment."""
    units = os.environ.get(AWAITS, "").split()
    in_time = await_jobs(host, units, timeout, enough)
    if not in_time:
        say(f"Going on without {' and '.join(units)}: still starting after {timeout:g} s.")
    return in_time


def _await(host: Host, step: steps.AwaitJobs) -> None:
    def none_runs() -> bool:
        return "running" not in map(systemd.jobs(host).get, step.units)

    def stalled() -> bool:  # asked twice, since the next job may be just about to run
        return step.running_only and none_runs() and not wait_until(lambda: not none_runs(), 1)

    await_jobs(host, step.units, JOB_TIMEOUT, stalled)


def journal_tail(host: Host, unit: str) -> str:
    """Why the unit's last start failed, with the fix if that is known. systemctl reports only that it did."""
    from ...systemd.probe import journal  # here, to spare the boot steps that need no state

    log = journal.of_last_start(host, unit)
    if not log.line:
        return f"See `journalctl -b -u {unit}`."
    return f"{f'{log.file} says' if log.file else 'It said'}: {log.line} {advice_on(unit, log.line)}".strip()


def _kernels_reason(host: Host) -> str:
    """Why the kernel refused a module. modprobe reports only an error number."""
    from ...kernels.probe import kernel_log

    reason = kernel_log.last_refusal(host)
    return f"The kernel said: {reason}" if reason else ""


def _run(host: Host, step: steps.Run) -> bool:
    result = host.run(step.argv, step.timeout)
    if not result.ok and not step.optional:
        hint = journal_tail(host, step.unit) if step.unit else step.hint
        if step.argv[0] == "modprobe" and "could not insert" in result.err:
            hint = _kernels_reason(host) or hint
        raise NodeError(f"`{step}` failed: {result.complaint} {hint}".strip())
    return result.ok


def _terminate(host: Host, pid: int) -> None:
    def ended() -> bool:
        return all(daemon.pid != pid for daemon in processes.daemons(host))

    if not ended():  # stopping its unit has usually ended it, and the number may be another's by now
        host.terminate(pid)
    if not wait_until(ended, DAEMON_TIMEOUT):
        raise NodeError(
            f"nvidia-persistenced (process {pid}) does not end. A GPU may be hung: see `dmesg`, then reboot."
        )


def _await_daemon(host: Host) -> None:
    if not wait_until(lambda: processes.persistenced(host).reachable, DAEMON_TIMEOUT):
        from ...systemd.probe import journal

        said = journal.daemons_error(host).line
        reason = f"It said: {said}" if said else "See `journalctl -b -t nvidia-persistenced`."
        raise NodeError(
            f"The owner's unit started, but no nvidia-persistenced came of it. {reason} "
            "With nvidia_persistenced_on_conflict: replace, the stock unit runs it instead."
        )


def _record_gpus(host: Host, state: State) -> bool:
    from ...gpus.probe.hardware import gpu_record  # here, to spare the boot steps that need no state

    try:
        host.write(GPU_RECORD, gpu_record(host, state))
    except OSError:  # a full or read-only disk must not keep a boot from its GPUs
        return False
    return True


def perform(host: Host, state: State, step: steps.Step) -> bool:
    """Carries out the step, and says whether it took effect. An optional one may not, and a wait has none."""
    if isinstance(step, steps.Run):
        return _run(host, step)
    if isinstance(step, steps.AwaitJobs):
        _await(host, step)
        return False
    if isinstance(step, steps.RecordGpus):
        return _record_gpus(host, state)
    if isinstance(step, steps.MakeNode):
        node = step.node
        host.mknod(node.path, node.major, node.minor, node.mode, (node.uid, node.gid))
    elif isinstance(step, steps.Link):
        host.symlink(step.path, step.target)
    elif isinstance(step, steps.Remove):
        host.remove(step.path)
    elif isinstance(step, steps.Terminate):
        _terminate(host, step.pid)
    elif isinstance(step, steps.AwaitDaemon):
        _await_daemon(host)
    else:
        smi.call(host, state.driver, ["-pm", "1"]).require(f"`{step}` failed")
    return True


class Stages:
    """Runs stages, each planned from the state that the one before has left. It is read again only after a change."""

    def __init__(self, host: Host, probe: Callable[[], State]) -> None:
        self._host, self._probe = host, probe
        self.state = probe()
        self.done: list[str] = []
        self.taken: list[tuple[State, Sequence[steps.Step]]] = []  # each stage's steps, and the state before them

    def run(self, *stages: Callable[[State], Sequence[steps.Step]]) -> None:
        for stage in stages:
            planned, taken = stage(self.state), []
            for step in planned:
                if self._perform(step):
                    taken.append(step)
                    self.done.append(str(step))
            if planned:
                self.taken.append((self.state, taken))
                self.state = self._state_after(taken)

    def _perform(self, step: steps.Step) -> bool:
        return perform(self._host, self.state, step)

    def _state_after(self, taken: Sequence[steps.Step]) -> State:
        return self._probe()
