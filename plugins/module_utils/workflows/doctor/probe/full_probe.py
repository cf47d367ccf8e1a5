"""Reads all that the doctor looks at, which is more than the roles need. No probe's failure ends it."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from functools import partial, reduce
from typing import Any, Iterator, Sequence

from ....base import causes, stored, values
from ....base.errors import NodeError, crash
from ....base.finding import report
from ....base.host import Host
from ....base.unreadable import DENIED, FAILED, NO_PROGRAM, AccessTracker, Unreadable
from ....node_state import State
from ....registry.concerns import CONCERNS
from ....registry.probes import probes
from ....system.gpus.probe import devices, hardware, smi
from ....system.kernels.probe import kernel_log
from ....system.probe import BOOT_CHOICE, PROCESSES, Context, Probe, in_doubt
from ....system.processes.probe.processes import hides_processes
from ....system.waivers.config import parse as parse_waivers
from ....system.waivers.probe import as_of_today
from ...provision.facts import as_facts
from .. import diagnose as doctor
from .. import mending, summary
from ..traits import traits

MAX_LINES = 5000
KERNEL_LINE = re.compile(r"NVRM|\b(?:nvidia|nouveau)[\w-]*(?::| [0-9a-f]{4,8}:)|\bAER:")
# By program and not by unit: a vendor's script may print anything.
SPEAKERS = ("gpunode", "nvidia-persistenced", "nv-fabricmanager", "nvidia-imex")
SMI_PROCESSES = re.compile(r"<((?:accounted_)?processes)>.*?(?:</\1>|\Z)", re.DOTALL)


def _unread(host: Host, probe: Probe) -> Iterator[Unreadable]:
    for subject, error in list(host.unread.items()):
        fields = in_doubt(probe.name, subject, probe.if_denied)
        denied = isinstance(error, PermissionError)
        if fields or not denied or os.geteuid():  # root can do no better
            named = re.sub(r"^/proc/\d+", "/proc/PID", subject)
            cause = NO_PROGRAM if isinstance(error, FileNotFoundError) else FAILED
            yield Unreadable(DENIED if denied else cause, f"{named}: {error.strerror}", fields)


def _with_field(host: Host, state: State, probe: Probe) -> State:
    """Runs one probe. If it fails, its field keeps the default, and so does every field that builds on that one."""
    name = probe.name
    tracker = AccessTracker(state, [gap for gap in state.gaps if gap.cause == FAILED])
    host.unread.clear()
    try:
        found, gaps = {name: probe.read(tracker.state)}, list(dict.fromkeys(_unread(host, probe)))
    except Exception as error:
        cause = DENIED if isinstance(error, PermissionError) else FAILED
        found, gaps = {}, [Unreadable(cause, f"reading {name}: {crash(error)}", (name,))]
    inherited = [replace(gap, fields=(name,)) for gap in tracker.met()]
    return replace(state, **({} if inherited else found), gaps=(*state.gaps, *(inherited or gaps)))


def _without_idle_doubts(state: State) -> State:
    """Drops the doubt about the boot loader's choice where there is only one kernel to choose."""
    if sum(kernel.bootable for kernel in state.kernels.installed) > 1:
        return state
    return replace(state, gaps=tuple(gap for gap in state.gaps if gap.fields != (BOOT_CHOICE,)))


def begin(context: Context) -> State:
    """Runs the probes that the roles need too."""
    host, state = context.host, State(live=context.host.live)
    if context.driver_root is None:
        try:
            context.driver_root = hardware.saved_driver_root(host)
        except NodeError as error:
            context.driver_root, state = "", replace(state, gaps=(Unreadable(FAILED, str(error)),))
    if hides_processes(host):
        hidden = Unreadable(DENIED, "/proc hides other users' processes", (*PROCESSES, "systemd.reload_would_break"))
        state = replace(state, gaps=(*state.gaps, hidden))
    return reduce(partial(_with_field, host), (each for each in probes(context) if not each.doctor_only), state)


def complete(context: Context, state: State) -> State:
    """Adds what only the doctor reads."""
    host = context.host
    state = reduce(partial(_with_field, host), (each for each in probes(context) if each.doctor_only), state)
    closed = (f"{path}: this job or session may not open it" for path in devices.withheld(host, state.devices))
    state = replace(state, gaps=(*state.gaps, *(Unreadable(DENIED, each, ("smi",)) for each in closed)))
    return stored.with_texts(_without_idle_doubts(state), stored.as_unicode)


def read_state(
    host: Host, driver_root: str | None = None, image: bool = False, cuda: bool = True, kernel: bool | None = None
) -> State:
    """The state as the checks compare it, secrets included. Findings, facts and bundles each mask their own."""
    context = Context(host, driver_root, running=host.live and not image, cuda=cuda, cuda_kernel=kernel)
    return complete(context, begin(context))


def keep_readings(host: Host, state: State, image: bool) -> None:
    if host.live and not image:
        for concern in CONCERNS:
            concern.after_diagnosis(host, state)


def _output(host: Host, *argv: str) -> str:
    result = host.run(argv)
    return result.out if result.ok else ""


def read_logs(host: Host, state: State) -> dict[str, str]:
    """What NVIDIA's own programs have said, by file name, for whoever reads a bundle. No check depends on it."""
    if not host.live:
        return {}
    kernel = _output(host, *kernel_log.DMESG) or _output(host, *kernel_log.JOURNAL)
    speakers = (f"--identifier={each}" for each in SPEAKERS)
    report = smi.call(host, state.driver, ["-q", "-x"]).out if state.smi.status == "ok" else ""
    found = {
        "kernel.log": "".join([line for line in kernel.splitlines(True) if KERNEL_LINE.search(line)][-MAX_LINES:]),
        "services.log": _output(host, "journalctl", "--boot", "--quiet", f"--lines={MAX_LINES}", *speakers),
        "fabricmanager.log": _output(host, "tail", f"--lines={MAX_LINES}", "/var/log/fabricmanager.log"),
        "driver.txt": host.read("/proc/driver/nvidia/version") + host.read("/proc/driver/nvidia/params"),
        # A process's name there can be its whole command line.
        "nvidia-smi.xml": SMI_PROCESSES.sub("", report),
    }
    return {name: text for name, text in found.items() if text}


def diagnose(
    host: Host,
    driver_root: str,
    image: bool,
    cuda: bool = True,
    facts: bool = True,
    cuda_kernel: bool | None = None,
    left_out: Sequence[str] = (),
    planned: Sequence[str] = (),
    waivers: Sequence[Any] | None = None,
    check_mode: bool = False,
) -> dict[str, Any]:
    """The result of `doctor_info`."""
    state = read_state(host, values.driver_root(driver_root) or None, image, cuda, cuda_kernel)
    if waivers is not None:
        state = replace(state, waivers=as_of_today(parse_waivers(waivers, "waivers")))
    if not check_mode:
        keep_readings(host, state, image)
    result = judged(state, image, left_out, planned)
    return {**result, "ansible_facts": {"gpunode": as_facts(state)}} if facts else result


def judged(state: State, image: bool, left_out: Sequence[str] = (), planned: Sequence[str] = ()) -> dict[str, Any]:
    examined = doctor.examine(state, image)
    findings = doctor.with_waivers(state, examined)
    reasons = summary.reboot_reasons(state, image)
    mended = mending.mended(state, examined, planned)  # a run mends a waived cause too, and so its effects
    blocking = (each.id for each in doctor.blocking(state, image, bool(reasons), left_out, examined))
    return {
        **report(causes.arranged(findings)),
        "node": traits(state),
        "provisioned": bool(state.systemd.own_units) if state.own_gpus else None,
        "as_root": os.geteuid() == 0,
        "reboot_reasons": reasons or [],
        "blocking": [name for name in blocking if name not in {each.id for each in mended}],
        "summary": summary.describe(state, findings, reasons, mended, image),
    }
