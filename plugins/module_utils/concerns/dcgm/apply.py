"""Installs, starts and removes DCGM and its exporter."""

from __future__ import annotations

import json
import time
from dataclasses import replace
from functools import partial
from typing import Sequence

from ...base.errors import NodeError
from ...base.finding import Finding, failures
from ...base.host import Host
from ...node_state import State
from ...system.gpus.catalog.daemons import DCGM_EXPORTER_UNIT, DCGM_UNIT
from ...system.packages.apply.service import Fetch, Packages
from ...system.packages.transactions import Transaction
from ...system.steps.apply.files import Entry, converge
from ...system.steps.apply.perform import journal_tail, perform, wait_until
from ...system.steps.steps import alone, start_unit
from ...system.stored_config.catalog import DCGM
from ...system.systemd.probe import systemd
from . import catalog, checks, packages, probe
from .config import PREFIX, PackageConfig, commands, to_start

# The exporter's first samples come with its first collection, which may be 30 s away.
METRICS_TIMEOUT = 75
# A unit counts as started once its port has a listener, also when that is another program and ours is about to end.
SETTLING_TIME = 1
LDCONFIG_TIMEOUT = 120


def _record(host: Host, exporter: bool, complete: bool) -> list[str]:
    text = json.dumps({"schema": catalog.RECORD_SCHEMA, "exporter": exporter, "complete": complete}) + "\n"
    return [f"write {new.path}" for __, new in converge(host, [Entry(catalog.RECORD, text.encode())], check_mode=False)]


def _remove(host: Host, state: State, service: Packages, names: Sequence[str]) -> list[str]:
    """Stops the units, which NVIDIA's packages do not do, and removes the packages."""
    planned = Transaction(remove=tuple(name for name in names if name in state.platform.packages))
    if not planned.empty:
        packages.require_harmless(state, planned, service.manager.simulate(planned))
        for unit, package in ((DCGM_EXPORTER_UNIT, catalog.EXPORTER), (DCGM_UNIT, catalog.CORE)):
            if package in names and unit in state.systemd.active:
                if (stopped := host.run(["systemctl", "stop", unit], 120)).timed_out:
                    raise NodeError(f"{unit} did not stop, so its package stays: {stopped.complaint}")
                host.run(["systemctl", "reset-failed", unit])
        service.remove(planned.remove, "DCGM")
    return [f"remove {name}" for name in planned.remove]


def remove(host: Host, state: State) -> list[str]:
    service = Packages(host, state)
    state = service.settle()
    converge(host, list(map(Entry, packages.PLACE.files)), check_mode=False)
    return _remove(host, state, service, packages.ours(state, state.dcgm.exporter_managed))


def cache_library(host: Host) -> list[str]:
    """Runs ldconfig if the loader's cache lacks the library that the exporter looks up there."""
    if probe.is_library_cached(host):
        return []
    result = host.run(["ldconfig"], LDCONFIG_TIMEOUT)
    if not probe.is_library_cached(host):
        why = f"is not in the loader's directories. Reinstall {catalog.CORE}"
        if not result.ok:
            why = f"is not in the loader's cache: ldconfig failed ({result.complaint})"
        raise NodeError(f"dcgm-exporter would not start, since {catalog.LIBRARY} {why}.")
    return ["ldconfig"]


def _provide(host: Host, state: State, wanted: PackageConfig, service: Packages, fetch: Fetch) -> list[str]:
    state, planned = service.settle(), Transaction()
    names = [name for group, __ in packages.groups(state, wanted) for name in group]
    if not packages.are_in_place(state, wanted):
        choose = partial(packages.choose, state, wanted, label=service.manager.repositories.label)
        planned = service.resolve(names, choose, fetch)
        service.download(planned, partial(packages.require_harmless, state))
    drops_exporter = state.dcgm.exporter_managed and not wanted.exporter
    done = _remove(host, state, service, [catalog.EXPORTER]) if drops_exporter else []
    if not planned.empty:
        # First, so that a run cut short still knows that the packages are ours.
        _record(host, wanted.exporter, complete=False)
        if systemd.is_running(host):
            host.write(catalog.RESTART_DUE, b"")
        service.install(planned, "DCGM", "DCGM")
    done += [f"install {name} {version}" for name, version in planned.install]
    if wanted.exporter:
        done += cache_library(host)
    return done + [f"hold {name}" for name in service.hold(names)] + _record(host, wanted.exporter, complete=True)


def install(host: Host, state: State, wanted: PackageConfig, fetch: Fetch) -> list[str]:
    """Installs and holds the packages."""
    packages.require_driver(state, wanted)
    service = Packages(host, state, packages.repositories(state, wanted))
    try:
        return _provide(host, state, wanted, service, fetch)
    finally:  # our entry for NVIDIA's repository would offer other drivers to the next upgrade
        converge(host, list(map(Entry, packages.PLACE.files)), check_mode=False)


def _fault(host: Host, state: State) -> Finding | None:
    state = replace(state, systemd=replace(state.systemd, active=systemd.active_states(host)))
    state = replace(state, dcgm_metrics=probe.metrics(host, state))
    return next(iter(failures(state.waivers.applied([checks.running(state), checks.metrics(state)]))), None)


def _prove(host: Host, state: State, units: Sequence[str]) -> None:
    fault = None

    def is_decided() -> bool:
        nonlocal fault
        fault = _fault(host, state)
        return not fault or "failed" in map(systemd.active_states(host).get, units)

    wait_until(is_decided, METRICS_TIMEOUT, interval=1)
    if fault:
        active = systemd.active_states(host)
        unit = next((each for each in units if active.get(each) != "active"), units[-1])
        raise NodeError(f"{fault.summary} {'; '.join(fault.evidence)}. {journal_tail(host, unit)}")


def start(host: Host, state: State, check_mode: bool, replaced: bool = False) -> list[str]:
    """Starts the units that are due, and names them. Fails unless they stay up, and the exporter has every GPU.

    `replaced` says that the packages would have changed by now, in check mode.
    """
    config = state.stored_config(DCGM)
    if not config:
        return []
    units = list(commands(config))
    if config["exporter"] and not host.exists(config["counters"]) and not check_mode:
        raise NodeError(f"{config['counters']} is not on the node. Copy it there, or unset {PREFIX}exporter_counters.")
    running = {unit: probe.command_line(host, unit) for unit in units}
    due = to_start(state, config, running, replaced or host.exists(catalog.RESTART_DUE))
    if not check_mode:
        for unit in due:
            # Nothing would start again what requires it, such as a vendor's monitoring.
            for step in (alone("stop", unit), *start_unit(state, unit)):
                perform(host, state, step)
            time.sleep(SETTLING_TIME)
        host.remove(catalog.RESTART_DUE)
        _prove(host, state, units)
    return due


def is_in_effect(host: Host, state: State) -> bool:
    """Whether `start` would start nothing, and would find the units at work."""
    config = state.stored_config(DCGM)
    if (config["exporter"] and not host.exists(config["counters"])) or host.exists(catalog.RESTART_DUE):
        return False
    return not start(host, state, check_mode=True) and not _fault(host, state)
