"""Frees the GPUs, unloads the driver, and brings the node up again from what it has stored."""

from __future__ import annotations

import signal
from dataclasses import replace
from functools import partial
from typing import Callable, Sequence

from ...catalog import layout, parts, upgrade
from ...catalog.fabric import MANAGER, SERVICES
from ...checks import fabric
from ...checks.finding import FAIL
from ...errors import NodeError
from ...host import Host
from ...plans import activation, devices
from ...plans.steps import Run, Terminate, alone
from ...plans.upgrade import chain
from ...plans.upgrade.wishes import PREFIX, Wishes
from ...probes import driver_mounts, hardware, machine, processes, systemd
from ...probes import upgrade as probe
from ...probes.unit_files import Units
from ...state.hardware import Holder
from ...state.node import State
from .. import dcgm
from ..activate import Activation
from ..perform import perform, wait_until
from . import fence

# For a monitor's nvidia-smi to end, which has the GPUs open for a moment.
PATIENCE = 5
KILL_GRACE = 30
FABRIC_TIMEOUT = 180
# MPS may take minutes to see its clients out.
STOP_TIMEOUT = 900


def look(host: Host) -> State:
    """Asks nothing of the GPUs, which would load the modules again."""
    return machine.with_services(host, hardware.look(host, "/"), Units(host))


def strangers(host: Host, state: State, extra: Sequence[str]) -> list[Holder]:
    """The holders of the GPUs that are not ours. An idle GPU container counts: it would keep the former libraries."""
    holders = processes.holders(host, processes.ANY_NODE)
    busy = {each.pid for each in holders}
    idle = (replace(each, name=f"the GPU container of {each.name}") for each in driver_mounts.probe(host))
    return chain.strangers(state, [*holders, *(each for each in idle if each.pid not in busy)], extra)


def await_free_gpus(host: Host, state: State, wishes: Wishes) -> list[str]:
    """Returns those that were killed."""
    found: list[Holder] = []

    def free() -> bool:
        # One that a hung GPU keeps from dying is no job. It keeps the modules loaded, and so calls for a reboot.
        found[:] = (
            each for each in strangers(host, state, wishes.stop_units) if not processes.is_dying(host, each.pid)
        )
        return not found

    if wait_until(free, max(PATIENCE, wishes.holders_timeout * (wishes.holders == upgrade.WAIT)), interval=1):
        return []
    if wishes.holders != upgrade.KILL:
        waited = f" after {wishes.holders_timeout} s" * (wishes.holders == upgrade.WAIT)
        raise NodeError(
            f"The GPUs are held{waited} by {', '.join(map(str, found))}. Stop them, name their services in "
            f"{PREFIX}stop_units, or set {PREFIX}holders: kill."
        )
    killed = [f"kill {each}" for each in found]
    for number in (signal.SIGTERM, signal.SIGKILL):
        for each in found:
            host.terminate(each.pid, number)
        wait_until(free, KILL_GRACE, interval=0.5)
    return killed


def stop(host: Host, extra: Sequence[str], wishes: Wishes) -> list[str]:
    """Stops our units and the daemon, and ends with free GPUs.

    Units that require these, such as an engine, stay up: their requirement is met again afterwards.
    """
    state, done = look(host), []
    for unit in chain.units(state, extra):
        if state.systemd.active.get(unit, "failed") != "failed":
            # A stop may take minutes, and a job that began meanwhile must not lose the fabric or MPS.
            done += await_free_gpus(host, state, wishes)
            perform(host, state, alone("stop", unit, timeout=STOP_TIMEOUT))
            done.append(f"stop {unit}")
    for daemon in state.persistenced.host_daemons:
        perform(host, state, Terminate(daemon.pid))
    return done + await_free_gpus(host, look(host), wishes)


def unload(host: Host) -> str:
    """Why the modules stay, if they do."""
    refusals: list[str] = []

    def gone() -> bool:
        results = ((name, host.run(["rmmod", name], 120)) for name in probe.modules(host))
        refusals[:] = next(
            ([f"{name} cannot be unloaded ({each.complaint})"] for name, each in results if not each.ok), []
        )
        return not refusals

    if wait_until(gone, PATIENCE, interval=1):
        host.remove(layout.MODULE_OPTIONS_DUE)
        return ""
    holders = ", ".join(map(str, processes.holders(host, processes.ANY_NODE)))
    return refusals[0] + f", and the GPUs are held by {holders}" * bool(holders)


class Start:
    """Goes on after a step that fails: the node may have had that fault before, which the verification tells."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self.activation = Activation(host, "/", check_mode=False)
        self.complaints: list[str] = []

    def _attempt(self, step: Callable[[], object]) -> None:
        try:
            step()
        except NodeError as error:
            self.complaints.append(str(error))

    def _start(self, unit: str) -> None:
        state = self.activation.state
        state = replace(state, systemd=replace(state.systemd, active=systemd.active_states(self._host), jobs={}))
        for step in activation.started(state, unit, activation.READY_TIMEOUT):
            self._attempt(partial(perform, self._host, state, step))
            self.activation.done.append(str(step))

    def _start_unmanaged(self, units: Sequence[str]) -> None:
        host, stages = self._host, self.activation
        due = chain.unmanaged_daemons(stages.state, units)
        for unit in due:
            self._start(unit)
        stages.state = look(host) if due else stages.state
        if SERVICES[MANAGER].unit in due and not fabric.is_down(stages.state):
            wait_until(
                lambda: fabric.registered(hardware.with_smi(host, stages.state)).status != FAIL, FABRIC_TIMEOUT, 1
            )

    def _start_the_rest(self, units: Sequence[str]) -> None:
        host, state = self._host, machine.everything(self._host, "/")
        for unit in chain.to_start(state, units):
            # Each of the later units would wait for the GPUs once more.
            if layout.READY_SERVICE in units and systemd.active_states(host).get(layout.READY_SERVICE) == "failed":
                return
            self._start(unit)
        if parts.DCGM in state.parts:
            self._attempt(lambda: dcgm.start(host, replace(state, systemd=look(host).systemd), check_mode=False))

    def run(self, units: Sequence[str], modules: Sequence[str]) -> None:
        """The reload is forced: a container that it takes the GPUs from has lost its driver anyway."""
        host, stages = self._host, self.activation
        fence.take_down(host)
        stages.run(partial(activation.reload_systemd, force=True))
        self._attempt(lambda: stages.run(*devices.STAGES))
        if not activation.driver_is_usable(stages.state):
            stages.run(activation.start_metrics)  # a node that did not come up is the one to hear from
            return
        for name in [each for each in modules[::-1] if each not in probe.modules(host)]:
            self._attempt(partial(perform, host, stages.state, Run(("modprobe", name))))
        self._start_unmanaged(units)
        self._attempt(lambda: stages.now(force_reload=True, keep_stray=True, parts_follow=True))
        self._start_the_rest(units)
        stages.state = look(host)
        stages.run(activation.start_metrics)
