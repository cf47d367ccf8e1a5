"""A node and its findings, in lines for people."""

from __future__ import annotations

import re
from collections import Counter
from typing import Any, Callable, Sequence

from .catalog import gpus
from .catalog.engines import DOCKER, PODMAN, RUNTIME
from .catalog.fabric import COMPONENTS, NVLSM, TITLES
from .checks import causes
from .checks.finding import FAIL, PASS, SKIP, WARN, Finding, limits, verdict
from .checks.judge import INCOMPLETE
from .plans import fabric_start, reboot
from .plans.engines import choice
from .plans.fabric_needs import for_hardware
from .state.gaps import DENIED, Watch
from .state.node import State
from .state.services import Engine

UNKNOWN = "not known"
# Evidence quotes files and logs, which must not get to steer the terminal.
CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\ud800-\udfff]")


def _gpu_names(state: State) -> list[str]:
    names = {gpu.address: gpu.name for gpu in state.smi.gpus}
    return [names.get(gpu.address) or gpus.label(gpu.device_id) for gpu in state.gpus]


def _gpus(state: State) -> str:
    counts = Counter(_gpu_names(state))
    return ", ".join(f"{count} x {name}" for name, count in counts.items()) or "none"


def _driver(state: State) -> str:
    driver, module = state.driver, state.module_for_gpus(state.kernels.boot)
    if not state.has_driver:
        return "not installed"
    parts = (
        driver.library_version or driver.loaded_version or "no libraries",
        (module and module.type) or driver.loaded_type,
        "both types on disk" if state.kernels.second_for(state.kernels.boot) else "",
        "loaded" if driver.loaded_version else "not loaded",
        f"module for {state.kernels.boot}" if module else "",
        f"under {driver.root}" if driver.root != "/" else "",
    )
    return ", ".join(filter(None, parts))


def _persistenced(state: State) -> str:
    found = state.persistenced
    running = [f"{daemon.unit or 'no unit'} (process {daemon.pid})" for daemon in found.host_daemons]
    idle = f"{found.settled_owner} (not running)" if found.settled_owner else "not running"
    passing = f"; pass-through: {', '.join(found.pass_throughs)}" * bool(found.pass_throughs)
    return (" and ".join(running) or idle) + passing


def _fabric_part(state: State, component: str) -> str:
    fabric, title = state.fabric, TITLES[component]
    named = f"{title} for {fabric.installed[component]}" if fabric.installed.get(component) else title
    if fabric_start.is_running(state, component):
        return f"{named} (running)"
    if component not in fabric.installed:
        return f"no {title}"
    if component == NVLSM or not state.live:
        return named
    return f"{named} ({'not running' if component in for_hardware(state) else 'not needed here'})"


def _fabric(state: State) -> str:
    fabric = state.fabric
    parts = (
        f"{len(state.nvswitches)} NVSwitches" * bool(state.nvswitches),
        "NVLink 5 switches" * bool(fabric.bridges),
        *(_fabric_part(state, each) for each in COMPONENTS if each in (*fabric.installed, *for_hardware(state))),
        "left to others" * fabric.left_alone,
    )
    return ", ".join(filter(None, parts))


def _other_engine(state: State, engine: Engine) -> str:
    reason = choice.passed_over(state, engine)
    if reason and not engine.runtime_configured:
        return f"left as it is: {reason}"
    if engine.name == PODMAN:
        return "CDI" if state.cdi.specs or state.cdi.managed else "no CDI spec"
    if engine.restart_due:
        return "restart due"
    if not engine.inspected:
        return "settings not known"
    default = ", the default" * (engine.default_runtime == RUNTIME)
    return f"nvidia runtime{default}" if engine.runtime_configured else "no nvidia runtime"


def _engine(state: State, name: str) -> str:
    docker = state.docker
    if name != DOCKER:
        engine = state.engine_details.get(name)
        return f"{name} ({_other_engine(state, engine) if engine else 'left as it is'})"
    if (
        docker.answers
        and docker.runtime_configured
        and (RUNTIME not in docker.runtimes or state.pending.docker_restart)
    ):
        return "docker (nvidia runtime after a restart)"
    default = ", the default" * (docker.default_runtime == RUNTIME)
    return f"docker (nvidia runtime{default})" if docker.runtime_configured else "docker (no nvidia runtime)"


def _engines(state: State) -> str:
    return ", ".join(_engine(state, name) for name in state.engines) or "none"


def _row(state: State, describe: Callable[[State], str]) -> str:
    watch = Watch(state, state.gaps)
    text, lacks = describe(watch.state), {gap.cause for gap in watch.met()}
    return UNKNOWN if lacks - {DENIED} else text + "; only root sees more" * bool(text and lacks)


def overview(state: State) -> dict[str, str]:
    rows = {"GPUs": _gpus, "Driver": _driver, "persistenced": _persistenced, "Fabric": _fabric, "Engines": _engines}
    return {label: text for label, describe in rows.items() if (text := _row(state, describe))}


def reboot_reasons(state: State, image: bool) -> list[str] | None:
    """None when that depends on something that was not seen."""
    watch = Watch(state, state.gaps)
    reasons = reboot.reboot_reasons(watch.state) if state.live and not image else []
    return None if watch.met() else reasons


def traits(state: State) -> dict[str, Any]:
    """What the nodes of a fleet are compared by. The driver is the one in force: loaded, else installed."""
    driver, kernels = state.driver, state.kernels
    module = state.module_for_gpus(kernels.running or kernels.boot)
    models = {gpus.model(each.device_id) or gpus.label(each.device_id) for each in state.gpus}
    return {
        "gpus": _gpu_names(state),
        "gpu_model": " + ".join(sorted(models)),
        "gpu_count": len(state.gpus),
        "driver": driver.loaded_version or driver.library_version,
        "module_type": driver.loaded_type or (module.type if module else ""),
        "kernel": kernels.running or kernels.boot,
        "system": state.platform.name,
    }


def tally(findings: Sequence[Finding]) -> str:
    counts = Counter(finding.status for finding in findings)
    words = {PASS: "passed", WARN: "warned", FAIL: "failed", SKIP: "skipped"}
    return ", ".join(f"{counts[status]} {word}" for status, word in words.items() if counts[status])


def _headline(finding: Finding) -> str:
    return f"{finding.status.upper()} {finding.id}: {finding.summary}"


def _in_full(finding: Finding) -> list[str]:
    fix = f"     Fix: {finding.fix}".replace("\n", "\n          ").split("\n")
    return [_headline(finding), *(f"     - {evidence}" for evidence in finding.evidence), *fix]


def problems(findings: Sequence[Finding]) -> list[str]:
    """Each cause with its evidence and fix, and a line for each of its effects."""
    found, lines = causes.arranged(findings), []
    for cause in causes.leading(findings):
        lines += _in_full(cause)
        lines += [f"     Effect: {_headline(each)}" for each in found if each.caused_by == cause.id]
    return lines


def _unexamined(findings: Sequence[Finding]) -> list[str]:
    """A pass must not hide that part of the node went unseen."""
    return [_headline(each) for each in findings if (each.id, each.status) == (INCOMPLETE, SKIP)]


def _verdict(findings: Sequence[Finding]) -> str:
    status, limited = verdict(findings), limits(findings)
    if not limited or status == FAIL:
        return status.upper()
    return f"{status.upper()}, but {limited.summary[0].lower()}{limited.summary[1:].rstrip('.')}"


def _limits(findings: Sequence[Finding]) -> list[str]:
    limited = limits(findings)
    return _in_full(limited) if limited else []


def page(rows: dict[str, str], details: Sequence[str]) -> list[str]:
    lines = [f"{label + ':':<14}{value}" for label, value in rows.items()]
    return [CONTROL.sub(" ", line) for line in (*lines, *details)]


def describe(state: State, findings: Sequence[Finding], reasons: Sequence[str] | None) -> list[str]:
    rows = {
        **overview(state),
        "Reboot": f"DUE: {'; '.join(reasons)}" if reasons else UNKNOWN if reasons is None else "not due",
        "Checks": f"{_verdict(findings)} ({tally(findings)})",
    }
    return page(rows, problems(findings) + _limits(findings) + _unexamined(findings))
