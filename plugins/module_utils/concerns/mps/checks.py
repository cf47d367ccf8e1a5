"""Checks that the declared MPS runs, alone, with its limits and for every user."""

import shlex

from ...base.check import Needs, check
from ...base.errors import NodeError
from ...base.finding import FAIL, PASS, SKIP, WARN, Outcome
from ...node_state import State
from ...system.gpus.catalog.daemons import MPS_UNIT
from ...system.stored_config.catalog import MPS
from ...system.systemd import unit_logs
from . import catalog, rules
from .config import stored_config

NOT_SET_UP = "MPS is not set up by gpunode."
NO_ANSWER = "No MPS daemon of gpunode's answers."
AGAIN = "Run the role gpunode.core.nvidia_mps again, with nvidia_mps_enabled: true."


@check(
    "mps.not_installed",
    mended_by="install nvidia-cuda-mps",
    needs=Needs.FILES,
    explains=["mps.not_running"],
    seen_as=["nvidia-cuda-mps-control: command not found", "Failed to start server using uid"],
)
def installed(state: State) -> Outcome:
    """MPS is declared, and the driver's root lacks the control daemon or the server."""
    if MPS not in state.parts or not state.driver.library_version:
        return Outcome(SKIP, "MPS is not set up by gpunode, or there is no driver.")
    if not rules.lack(state):
        return Outcome(PASS, "The driver has MPS's control daemon and server.")
    fix = f"Install the driver's MPS programs. {AGAIN} On Debian, that installs {catalog.DEBIAN_PACKAGE}."
    return Outcome(FAIL, "MPS's programs are missing.", [rules.lack(state)], fix)


@check(
    "mps.two_daemons",
    needs=Needs.FILES,
    explains=["mps.not_running"],
    seen_as=["An instance of this daemon is already running"],
)
def alone(state: State) -> Outcome:
    """Another party runs an MPS control daemon, or will at boot, so the declared one cannot start. While both run, it
    is a warning.
    """
    if MPS not in state.parts:
        return Outcome(SKIP, NOT_SET_UP)
    if not state.mps.others:
        return Outcome(PASS, "Nothing else runs an MPS control daemon.")
    fix = f"Stop and disable the other one, then run `systemctl start {MPS_UNIT}`. Or set nvidia_mps_enabled: false."
    return Outcome(WARN if state.mps.runs else FAIL, "Another party runs MPS here.", state.mps.others, fix)


@check(
    "mps.not_running",
    mended_by="(re)?start gpunode-mps|delete /etc/gpunode/mps.json",
    explains=["boot.failed_unit", "boot.not_ready", "mps.mode_left"],
    seen_as=["Cannot find MPS control daemon process", "Jobs run without MPS and its limits"],
)
def running(state: State) -> Outcome:
    """MPS is declared, and its control daemon does not answer. Jobs then run without it, and say nothing."""
    found = state.mps
    if MPS not in state.parts or MPS_UNIT in state.systemd.jobs:
        return Outcome(SKIP, "MPS is not set up by gpunode, or its start is still queued.")
    if found.limits and found.session:
        return Outcome(PASS, f"MPS serves {len(found.session.gpus)} GPU(s) at {found.session.pipe_directory}.")
    if state.smi.status != "ok":
        return Outcome(SKIP, "MPS cannot start until nvidia-smi answers.")
    evidence = [f"{MPS_UNIT} is {state.systemd.active.get(MPS_UNIT, 'inactive')}"]
    if found.complaint:
        evidence.append(found.complaint)
    evidence += unit_logs.quoted(state, MPS_UNIT)
    fix = unit_logs.mend_and_restart(state, MPS_UNIT)
    return Outcome(FAIL, "The MPS control daemon does not answer.", evidence, fix)


@check(
    "mps.limits_differ",
    mended_by="change MPS|(write|delete) /etc/gpunode/mps.json",
    seen_as=["No default pinned memory limit set for the device!"],
)
def limits(state: State) -> Outcome:
    """The daemon has other limits, GPUs or another directory than those declared, or a GPU that it serves is no
    longer exclusive (a warning).
    """
    found = state.mps
    if not found.limits or state.smi.status != "ok":
        return Outcome(SKIP, "There is no answer from gpunode's MPS daemon, or none from nvidia-smi.")
    try:
        config = stored_config(state)
        gpus = rules.served(state, config)
        evidence = rules.differences(found.limits, rules.declared(state, gpus, config))
        if rules.needs_restart(found, config, gpus):
            evidence.append("it was started for other GPUs or another directory")
        evidence += [
            f"{gpu.address} is in compute mode {gpu.compute_mode}, so jobs can run beside MPS and its limits"
            for gpu in rules.to_make_exclusive(state, gpus)
        ]
    except NodeError as error:
        evidence = [str(error)]
    if not evidence:
        return Outcome(PASS, "MPS has the limits that are declared.", rules.described(found.limits))
    return Outcome(WARN, "MPS does not run as it is declared.", evidence, AGAIN)


@check("mps.unreachable", seen_as=["CUDA_ERROR_MPS_CONNECTION_FAILED", "MPS works for root only"])
def reachable(state: State) -> Outcome:
    """Users other than root may not reach the daemon's socket, or run its server (a warning)."""
    closed = state.mps.closed
    if not state.mps.runs:
        return Outcome(SKIP, NO_ANSWER)
    if not closed:
        return Outcome(PASS, "Every user can reach MPS.")
    fix = f"Run `chmod o=u,o-w {shlex.join(closed)}`; for the socket, `systemctl restart {MPS_UNIT}`."
    return Outcome(WARN, "MPS is closed to other users.", closed, fix)


@check("mps.server_fault", seen_as=["CUDA_ERROR_MPS_SERVER_NOT_READY", "Error 807"])
def servers(state: State) -> Outcome:
    """A client's fatal fault has blocked an MPS server, which turns new clients away (a warning)."""
    if not state.mps.limits:
        return Outcome(SKIP, NO_ANSWER)
    blocked = [each for each in state.mps.servers if each.status == "FAULT"]
    if not blocked:
        return Outcome(PASS, "No MPS server is blocked by a fault.")
    evidence = [
        f"server {each.pid}, with clients: {', '.join(str(client.pid) for client in each.clients) or 'none'}"
        for each in blocked
    ]
    fix = f"End those clients. If the server stays blocked, run `systemctl restart {MPS_UNIT}`."
    return Outcome(WARN, "An MPS server turns clients away after a fault.", evidence, fix)
