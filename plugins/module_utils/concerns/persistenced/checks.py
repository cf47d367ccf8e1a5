"""Checks that exactly one nvidia-persistenced runs, now and at the next boot."""

from __future__ import annotations

import shlex

from ...base.check import Link, Needs, check
from ...base.finding import FAIL, PASS, SKIP, WARN, Outcome
from ...base.layout import DAEMON, DAEMON_SOCKET, OWNER, PASS_THROUGH, STANDBY_SERVICE
from ...node_state import State
from ...system.gpus.evidence import HARDWARE, answers, same_gpus
from ...system.systemd import unit_logs
from .state import Daemon, Owner

STARTS_DAEMON = "(re)?start .*nvidia-persistenced"
SETTLE = "Run the role gpunode.core.nvidia_persistenced, or `ansible-playbook gpunode.core.provision`."


def _daemon_line(daemon: Daemon) -> str:
    return f"process {daemon.pid} runs in {daemon.unit or 'no unit'}"


def _restart(state: State) -> str:
    """The fix for a daemon that is down: a restart if just one unit is meant to run it, and else the role."""
    meant = [each.unit for each in _starters(state) if each.enabled or each.role == OWNER]
    return f"Run `systemctl restart {shlex.quote(meant[0])}`." if len(meant) == 1 else SETTLE


def _is_starting(state: State) -> bool:
    return any(unit in state.systemd.jobs for unit in (*state.persistenced.roles, STANDBY_SERVICE))


def _starters(state: State) -> list[Owner]:
    """The units that would start a daemon. The stock name always counts: other software starts it."""
    holding = state.persistenced.holding_units
    able = (each for each in state.persistenced.owners if not each.masked and each.role != PASS_THROUGH)
    return [
        each
        for each in able
        if each.unit not in state.persistenced.yields_to
        and (each.enabled or each.role == OWNER or each.unit in (state.persistenced.stock_unit, *holding))
    ]


@check(
    "persistenced.two_owners",
    mended_by="write .*gpunode-persistenced.conf",
    needs=Needs.FILES,
    conclusive=True,
    explains=[
        "persistenced.two_daemons",
        "persistenced.socket_missing",
        "persistenced.not_running",
        "boot.failed_unit",
    ],
    seen_as=[
        "Job for nvidia-persistenced.service failed because the control process exited with error code",
        "Failed to lock PID file: Resource temporarily unavailable",
    ],
)
def two_owners(state: State) -> Outcome:
    """Two units start nvidia-persistenced, which is a warning while the stock one is not in use."""
    starters = _starters(state)
    if len(starters) < 2:
        return Outcome(PASS, "No two units compete for nvidia-persistenced.")
    evidence = [
        f"{each.unit} ({'enabled' if each.enabled else 'not enabled'}) runs {each.command}" for each in starters
    ]
    evidence += map(_daemon_line, state.persistenced.host_daemons)
    holding = state.persistenced.holding_units
    in_use = [each for each in starters if each.enabled or each.unit in holding or each.unit in state.systemd.active]
    names = " and ".join(each.unit for each in starters)
    if len(in_use) > 1:
        return Outcome(FAIL, f"{names} each start nvidia-persistenced, and only one can.", evidence, SETTLE)
    return Outcome(WARN, f"`systemctl start nvidia-persistenced` would fail: {names} each run it.", evidence, SETTLE)


@check(
    "persistenced.owner_gone",
    mended_by="(write|delete) .*gpunode-persistenced.conf",
    needs=Needs.FILES,
    latent=True,
    explains=["persistenced.not_running", "boot.failed_unit"],
)
def owner_gone(state: State) -> Outcome:
    """The unit that was adopted as the owner of nvidia-persistenced is gone, so nothing starts the daemon."""
    found = state.persistenced
    if not found.roles:
        return Outcome(SKIP, "No owner of nvidia-persistenced was settled here.")
    owner = found.settled_owner
    is_there = any(each.unit == owner and not each.masked for each in found.owners)
    if is_there or (owner == found.stock_unit and not found.stock_masked):
        return Outcome(PASS, f"{owner} owns nvidia-persistenced.")
    evidence = [f"{owner or 'the owner'} is gone, is masked or no longer runs the daemon"]
    return Outcome(FAIL, "No unit will start nvidia-persistenced at the next boot.", evidence, SETTLE)


@check("persistenced.two_daemons", mended_by=STARTS_DAEMON, conclusive=True, explains=["persistenced.socket_missing"])
def two_daemons(state: State) -> Outcome:
    """More than one nvidia-persistenced runs."""
    daemons = state.persistenced.host_daemons
    if len(daemons) < 2:
        return Outcome(PASS, "No second nvidia-persistenced runs.")
    return Outcome(FAIL, f"{len(daemons)} copies of nvidia-persistenced run.", list(map(_daemon_line, daemons)), SETTLE)


def _stopped_by(state: State, link: Link) -> bool:
    # nvidia-persistenced passes over a GPU that it cannot open, and fails only when it finds none.
    if link.cause.id not in HARDWARE:
        return True
    failed = any(state.systemd.active.get(unit) == "failed" for unit in state.persistenced.all_units)
    return failed and not any(answers(state, gpu.address) for gpu in state.gpus)


@check(
    "persistenced.not_running",
    mended_by=STARTS_DAEMON,
    explains=["cdi.spec", "boot.failed_unit"],
    follows_if=_stopped_by,
    seen_as=["nvidia-smi and CUDA take seconds to start"],
)
def running(state: State) -> Outcome:
    """No nvidia-persistenced runs, which is a warning on a node that was not provisioned."""
    found = state.persistenced
    if found.host_daemons:
        return Outcome(PASS, f"nvidia-persistenced is up: {_daemon_line(found.host_daemons[0])}.")
    if "nvidia" not in state.driver.loaded_modules or (found.daemons and not found.roles):
        return Outcome(SKIP, "The driver is not loaded, or a container runs nvidia-persistenced.")
    if _is_starting(state):
        return Outcome(SKIP, "The start of nvidia-persistenced is still queued.")
    persists = bool(state.smi.gpus) and all(gpu.persistence for gpu in state.smi.gpus)
    if not found.roles and not any(each.enabled for each in found.owners) and (persists or state.driver.root != "/"):
        return Outcome(SKIP, "The driver's vendor keeps the GPUs up without nvidia-persistenced.")
    evidence = [f"{each.unit} is {state.systemd.active.get(each.unit, 'inactive')}" for each in found.owners]
    units = [*(each.unit for each in found.owners), *found.roles, STANDBY_SERVICE]
    evidence += unit_logs.quoted(state, *units)
    fix = _restart(state)
    if any(unit_logs.log_of(state, unit).line for unit in units):
        fix = unit_logs.known_fix(state, *units) or f"Mend what the log says first. {fix}"
    return Outcome(FAIL if found.roles else WARN, "nvidia-persistenced is not running.", evidence, fix)


@check(
    "persistenced.socket_missing",
    mended_by=STARTS_DAEMON,
    explains=["cdi.spec"],
    seen_as=["/run/nvidia-persistenced/socket: no such file or directory"],
)
def socket(state: State) -> Outcome:
    """nvidia-persistenced runs and has lost its socket."""
    found = state.persistenced
    if not found.host_daemons:
        return Outcome(SKIP, "nvidia-persistenced is not running.")
    if found.socket:
        return Outcome(PASS, "nvidia-persistenced has its socket.")
    if _is_starting(state):
        return Outcome(SKIP, "nvidia-persistenced is still starting.")
    summary = "nvidia-persistenced has lost its socket, as happens when a second unit fails to start it."
    evidence = [f"no {DAEMON_SOCKET}", *map(_daemon_line, found.host_daemons)]
    return Outcome(FAIL, summary, evidence, _restart(state))


@check(
    "persistenced.mode_off",
    mended_by="change persistence mode",
    follows_if=same_gpus,
    seen_as=["nvidia-smi and CUDA take seconds to start"],
)
def mode(state: State) -> Outcome:
    """nvidia-persistenced runs and persistence is off, which is a warning on a node that was not provisioned."""
    known = [gpu for gpu in state.smi.gpus if gpu.persistence is not None]
    if not known or not state.persistenced.host_daemons:
        return Outcome(SKIP, "There is no daemon, or nvidia-smi gave no persistence mode.")
    off = [f"{gpu.address}: Disabled" for gpu in known if not gpu.persistence]
    if not off:
        return Outcome(PASS, "Persistence is on for every GPU.")
    if _is_starting(state):
        return Outcome(SKIP, "nvidia-persistenced is still starting.")
    status = FAIL if state.persistenced.roles else WARN
    fix = "Run `nvidia-smi -pm 1`."
    if not state.persistenced.roles:
        fix += " The role gpunode.core.nvidia_persistenced has that done at every boot."
    units = sorted(state.persistenced.holding_units)
    evidence = [*off, *unit_logs.quoted(state, *units)]
    fix = unit_logs.known_fix(state, *units) or fix
    return Outcome(status, "The daemon runs, but persistence is off.", evidence, fix)


@check(
    "persistenced.no_user",
    explains=["persistenced.not_running", "boot.failed_unit"],
    seen_as=["Failed to find user ID of user 'nvidia-persistenced'"],
)
def daemon_user(state: State) -> Outcome:
    """The unit of nvidia-persistenced names a user that does not exist."""
    found = state.persistenced
    if not state.setup or not found.owners:
        return Outcome(SKIP, "No unit runs nvidia-persistenced.")
    failed = (each.unit for each in found.owners if state.systemd.active.get(each.unit) == "failed")
    users = {unit: state.setup.unknown_users[unit] for unit in failed if unit in state.setup.unknown_users}
    if not users:
        return Outcome(PASS, "No unit of nvidia-persistenced has failed for lack of its user.")
    unit, user = next(iter(users.items()))
    add = shlex.join(["useradd", "--system", "--shell", "/usr/sbin/nologin", user])
    fix = f"Run `{add} && systemctl restart {shlex.quote(unit)}`."
    evidence = [f"{unit} runs {DAEMON} as {user}"]
    return Outcome(FAIL, f"The user {user} does not exist, so nvidia-persistenced cannot start.", evidence, fix)
