"""The MPS control daemon's life: its start, its limits, and what is put back when it has ended."""

from __future__ import annotations

import contextlib
import json
import os
import posixpath
import stat
from dataclasses import asdict, replace
from pathlib import PurePosixPath
from typing import Any, Sequence

from ...base.actions import RESTART, START, Action
from ...base.errors import NodeError
from ...base.host import Host
from ...base.layout import SYSTEM_PATH
from ...node_state import State
from ...system.gpus.apply.gpus import gather_facts, run_smi
from ...system.gpus.catalog.daemons import MPS_UNIT
from ...system.gpus.probe import hardware
from ...system.gpus.state import SmiGpu
from ...system.permissions.probe import closed
from ...system.steps.apply.perform import perform
from ...system.steps.steps import alone, systemctl
from ...system.stored_config import probe as stored_configs
from ...system.stored_config.catalog import MIG, MPS, SCHEMA, SETTINGS
from ...system.systemd.probe import systemd
from ...system.systemd.probe.unit_files import Units
from . import actions, catalog, probe, rules
from .config import MpsConfig, stored_config
from .state import Limits, Mps, Session


def _with_mps(host: Host, state: State) -> State:
    return replace(state, mps=probe.probe(host, state, Units(host)))


def current_state(host: Host, driver_root: str | None = None) -> State:
    return _with_mps(host, gather_facts(host, driver_root))


def _record(host: Host, session: Session) -> Session:
    host.write(catalog.SESSION, json.dumps({"schema": SCHEMA, **asdict(session)}).encode())
    return session


def _set_modes(host: Host, state: State, modes: dict[str, str], way_out: str = "") -> None:
    """Sets compute modes by UUID, and reads them back: nvidia-smi exits with 0 when it refuses one."""
    if not modes:
        return
    for mode in sorted(set(modes.values())):
        chosen = ",".join(uuid for uuid in modes if modes[uuid] == mode)
        run_smi(host, state, "-i", chosen, "-c", mode.upper())
    report = hardware.with_smi(host, state).smi
    now = {gpu.uuid: gpu.compute_mode for gpu in report.gpus}
    for uuid, mode in modes.items():
        if now.get(uuid) != mode:
            found = f"is in compute mode {now[uuid]}" if uuid in now else f"is not reported ({report.error or 'gone'})"
            raise NodeError(f"{uuid} was set to {mode}, and {found}. {way_out}".rstrip())


def _make_exclusive(host: Host, state: State, session: Session, gpus: Sequence[SmiGpu]) -> Session:
    former = {**session.former_modes, **{gpu.uuid: gpu.compute_mode for gpu in gpus}}
    session = _record(host, replace(session, former_modes=former))
    way_out = "For MPS without exclusive mode, set nvidia_settings_compute_mode: default."
    _set_modes(host, state, {gpu.uuid: catalog.EXCLUSIVE for gpu in gpus}, way_out)
    return session


def set_limits(host: Host, found: Mps, wanted: Limits, check_mode: bool = False) -> list[str]:
    """Sets the limits and returns the commands. They are read back, since the daemon drops what it does not like."""
    if not found.limits or not found.session:
        raise NodeError(f"The MPS daemon does not answer: {found.complaint}. See {catalog.LOG}.")
    lines = rules.commands(found.limits, wanted, found.session.gpus, found.servers)
    if check_mode or not lines:
        return lines
    result = probe.tell(host, found.control, found.session.pipe_directory, lines)
    session = replace(found.session, exact_mib=wanted.pinned_memory_mib)
    now = probe.asked(host, found, session)
    wrong = rules.differences(now.limits, wanted) if now.limits else [now.complaint]
    if wrong or not result.ok:
        raise NodeError(f"MPS did not take its limits: {'; '.join(wrong) or result.complaint}. See {catalog.LOG}.")
    _record(host, session)
    return lines


def _others_control(host: Host, path: str) -> bool:
    """Whether anybody but root could put a link in the place of what is under it."""
    status, above = host.stat(path), host.stat(posixpath.dirname(path))
    if host.readlink(path) and above and above.st_mode & stat.S_IWOTH:
        return True
    if not status:
        return False
    return status.st_uid != os.geteuid() or status.st_mode & (stat.S_IWOTH | stat.S_ISVTX) == stat.S_IWOTH


def require_usable(host: Host, directory: str) -> None:
    """Refuses a pipe directory that is unsafe to open to every user, or for root to write to."""
    status, names = host.stat(directory), host.names(directory)
    parents = [each.path for each in closed(host, [directory]) if each.path != host.resolve(directory)]
    above = (str(each) for each in PurePosixPath(directory).parents if each.name)
    unsafe = [each for each in above if _others_control(host, each)]
    if host.readlink(directory) or (status and (status.st_uid != os.geteuid() or not stat.S_ISDIR(status.st_mode))):
        problem = "is not a directory of root's. Remove it"
    elif catalog.LOCK not in names and set(names).difference(catalog.PIPE_FILES):
        problem = "holds files that are not MPS's. Empty it"
    elif unsafe:
        problem = f"is under {unsafe[0]}, where others could swap it. Make that a directory of root's alone"
    elif parents:
        problem = f"is out of other users' reach. Open {parents[0]} to them"
    else:
        return
    raise NodeError(f"MPS's pipe directory {directory} {problem}, or set another nvidia_mps_pipe_directory.")


def _launch(host: Host, state: State, session: Session) -> None:
    directory = session.pipe_directory
    host.chmod(directory, 0o755)  # so that nobody puts a link where the daemon is about to write
    for name in catalog.PIPE_FILES:
        host.remove_tree(f"{directory}/{name}")
    environment = {
        # The daemon looks for its server on PATH, and hands this environment on to it.
        "PATH": ":".join((posixpath.dirname(state.mps.server), *SYSTEM_PATH)),
        "CUDA_VISIBLE_DEVICES": ",".join(session.gpus),
        catalog.PIPE_VARIABLE: directory,
        **state.driver.environment,
    }
    result = host.run([state.mps.control, "-d"], catalog.ANSWER_TIMEOUT, environment)
    if not result.ok:
        host.write(f"{directory}/{catalog.LOCK}", b"")  # by which the next start knows the directory as MPS's
        raise NodeError(f"`{state.mps.control} -d` failed: {result.complaint}")
    host.chmod(directory, 0o1777)  # servers run as their clients' users


def _checked(host: Host, state: State, config: MpsConfig) -> tuple[list[SmiGpu], Limits]:
    rules.require_alone(state.mps)
    require_usable(host, config.pipe_directory)
    gpus = rules.served(state, config)
    return gpus, rules.declared(state, gpus, config)


def start(host: Host) -> list[str]:
    """Starts the daemon, from within its unit. If that fails half-way, the unit runs `restore`."""
    state = current_state(host)
    if state.mps.runs:
        raise NodeError(f"{MPS_UNIT} has a daemon already.")
    if restore(host):  # it could not run the last time
        state = current_state(host)
    config = stored_config(state)
    rules.require_programs(state)
    gpus, limits = _checked(host, state, config)
    to_change = rules.to_make_exclusive(state, gpus)
    host.make_directory(config.pipe_directory)
    require_usable(host, config.pipe_directory)  # in /tmp, a user may have been faster
    session = _make_exclusive(host, state, Session(config.pipe_directory, tuple(gpu.uuid for gpu in gpus)), to_change)
    _launch(host, state, session)
    lines = set_limits(host, probe.asked(host, state.mps, session), limits)
    return [f"MPS serves {len(gpus)} GPU(s) through {config.pipe_directory}.", *lines]


def restore(host: Host) -> list[str]:
    session = probe.session(host)
    if not session:
        return []
    modes: dict[str, str] = {}
    if session.former_modes:
        state = gather_facts(host)
        modes = rules.to_restore(state, session.former_modes)
        _set_modes(host, state, modes)
    host.remove(catalog.SESSION)
    return [f"{uuid} is back in compute mode {mode}." for uuid, mode in modes.items()]


def _systemctl(host: Host, verb: str, check_mode: bool) -> str:
    # A plain stop would take the target along, and with it every service that requires that.
    command = systemctl if verb == "start" else alone
    step = command(verb, MPS_UNIT, timeout=catalog.START_TIMEOUT + 4 * catalog.QUIT_TIMEOUT)
    if not check_mode:
        perform(host, State(), step)
    return str(step)


def _remove_pipes(host: Host, found: Mps, directory: str) -> None:
    names = host.names(directory)
    if names and set(names) <= set(catalog.PIPE_FILES) and not found.others:
        host.remove_tree(directory)


def stop(host: Host, driver_root: str, force: bool, check_mode: bool) -> list[str]:
    """Stops the unit. nvidia-smi is asked only afterwards, so that a sick GPU does not keep the daemon running."""
    configs = stored_configs.probe(host, (SETTINGS, MIG, MPS))
    state = _with_mps(host, replace(hardware.gather_facts(host, driver_root), parts=configs))
    found = state.mps
    if not force:
        rules.require_no_clients(found)
    is_up = found.runs or systemd.active_states(host).get(MPS_UNIT, "failed") != "failed"
    done = [_systemctl(host, "stop", check_mode)] if is_up else []
    if not check_mode:
        done += restore(host)
        with contextlib.suppress(NodeError):  # a damaged config names no directory
            _remove_pipes(host, found, (found.session or stored_config(state)).pipe_directory)
    return done


def converge(
    host: Host,
    driver_root: str,
    config: MpsConfig,
    force: bool,
    check_mode: bool,
    planned: dict[str, Any] | None = None,
    was_down: bool = False,
) -> tuple[list[str], list[Action]]:
    """Brings the daemon in line: limits change while it runs, and anything else takes a start of its unit.

    `planned` is what the roles for MIG and the settings are to do, and in check mode have not done. A daemon that
    `was_down` earlier in the run may have been started since, by the restart of an engine that waits for the GPUs.
    """
    state = current_state(host, driver_root)
    if check_mode and planned:
        state = rules.as_planned(state, planned)
    found, (gpus, limits) = state.mps, _checked(host, state, config)
    to_change = rules.to_make_exclusive(state, gpus)
    exclusive = [f"make {gpu.uuid} exclusive" for gpu in to_change]
    change = actions.of_change(state, gpus, limits)
    if found.session and found.runs and not rules.needs_restart(found, config, gpus):
        if to_change and not check_mode:
            found = replace(found, session=_make_exclusive(host, state, found.session, to_change))
        steps = exclusive + set_limits(host, found, limits, check_mode)
        if was_down and not check_mode:
            return steps, [Action(START, MPS_UNIT), change]
        return steps, [change] if steps else []
    if not force:
        rules.require_no_clients(found)
        rules.require_idle(rules.outside_mps(state, to_change))
    if MPS_UNIT in systemd.jobs(host):  # as in a run during the boot, which may have to end first
        return [], []
    if not check_mode:
        host.run(["systemctl", "reset-failed", MPS_UNIT])  # also forgets the starts that count against its limit
    verb = RESTART if found.runs else START
    return [_systemctl(host, verb, check_mode), *exclusive, *rules.described(limits)], [Action(verb, MPS_UNIT), change]


def is_in_effect(host: Host, state: State) -> bool:
    """Whether the daemon runs as the stored config says, so that `converge` would do nothing."""
    config, found = stored_config(state), state.mps
    gpus, limits = _checked(host, state, config)
    if not (found.session and found.runs) or rules.needs_restart(found, config, gpus):
        return False
    return not rules.to_make_exclusive(state, gpus) and not set_limits(host, found, limits, check_mode=True)
