"""A node and its findings, in lines for people."""

from __future__ import annotations

from collections import Counter
from typing import Any, Callable, Sequence

from ...base import causes
from ...base.finding import FAIL, SKIP, Finding, limits, verdict
from ...base.redact import scrubbed
from ...base.report import headline, in_full, page, problems, tally
from ...base.unreadable import DENIED, AccessTracker
from ...node_state import State
from ...registry.concerns import CONCERNS
from ...system.gpus.catalog import gpus
from ..provision import activation
from . import cautions
from .check_runner import incomplete

UNKNOWN = "not known"


def _gpu_names(state: State) -> list[str]:
    names = {gpu.address: gpu.name for gpu in state.smi.gpus}
    return [names.get(gpu.address) or gpus.label(gpu.device_id) for gpu in state.gpus]


def _gpus(state: State) -> str:
    counts = Counter(_gpu_names(state))
    return ", ".join(f"{count} x {name}" for name, count in counts.items()) or "none"


def _row(state: State, describe: Callable[[State], str]) -> str:
    """Empty for what shows no sign of being set up. `health.incomplete` says what went unseen."""
    tracker = AccessTracker(state, state.gaps)
    try:
        text = scrubbed(describe(tracker.state))
    except Exception:  # a damaged record must not cost the report, whose findings name it
        return UNKNOWN
    lacks = {gap.cause for gap in tracker.met()}
    if not text or not lacks:
        return text
    return UNKNOWN if lacks - {DENIED} else f"{text}; only root sees more"


def overview(state: State) -> dict[str, str]:
    rows = {"GPUs": _gpus, **{each.summary_label: each.summary for each in CONCERNS if each.summary_label}}
    return {label: text for label, describe in rows.items() if (text := _row(state, describe))}


def reboot_reasons(state: State, image: bool) -> list[str] | None:
    """Why a reboot is due, or None when that depends on something that was not seen."""
    tracker = AccessTracker(state, state.gaps)
    reasons = activation.reboot_reasons(tracker.state) if state.live and not image else []
    return None if tracker.met() else reasons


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


def _unexamined(findings: Sequence[Finding]) -> list[str]:
    """The line that keeps a pass from hiding that part of the node went unseen."""
    return [headline(each) for each in findings if (each.id, each.status) == (incomplete.id, SKIP)]


def _verdict(findings: Sequence[Finding]) -> str:
    status, limited = verdict(findings), limits(findings)
    if not limited or status == FAIL:
        return status.upper()
    return f"{status.upper()}, but {limited.summary[0].lower()}{limited.summary[1:].rstrip('.')}"


def _limits(findings: Sequence[Finding]) -> list[str]:
    limited = limits(findings)
    return in_full(limited) if limited else []


def _reboot(findings: Sequence[Finding], reasons: Sequence[str] | None) -> str:
    if reasons:
        return f"DUE: {'; '.join(reasons)}"
    # A fix may ask for one outright, or only if a milder step fails.
    if naming := [each.id for each in causes.leading(findings) if "reboot" in " ".join(cautions.of_fix(each.fix))]:
        return f"see the fix for {', '.join(naming)}"
    return UNKNOWN if reasons is None else "not due"


def describe(state: State, findings: Sequence[Finding], reasons: Sequence[str] | None) -> list[str]:
    rows = {
        **overview(state),
        "Reboot": _reboot(findings, reasons),
        "Checks": f"{_verdict(findings)} ({tally(findings)})",
    }
    return page(rows, problems(findings) + _limits(findings) + _unexamined(findings))
