"""One status for each area of a host, such as `driver` or `mig`, from its findings.

A check passes when its fault is absent, also on a node that lacks the whole area: a T4 has no degraded fabric. So an
area passes only if the checks that see it at work have passed.
"""

from __future__ import annotations

from collections import defaultdict
from typing import Any, Mapping, Sequence

from ...module_utils.checks.finding import FAIL, PASS, SKIP, WARN
from ...module_utils.checks.judge import CRASHED, REASONS

# Area -> the checks that must pass; of those joined by `|`, one will do. Any other area needs all its checks.
PROOF = {
    "boot": ("failed_unit", "initramfs"),
    "cdi": ("spec",),
    "compat": ("host_library", "container_library"),
    "dcgm": ("not_running",),
    "devices": ("missing", "stale"),
    "driver": ("not_installed", "not_loaded", "version_mismatch"),
    "fabric": ("not_running|imex_not_running|not_registered", "degraded"),
    "health": ("smi_failed", "gpu_missing", "xid"),
    "image": ("no_kernel",),
    "mig": ("layout_differs",),
    "mps": ("not_running", "limits_differ"),
    "persistenced": ("not_running", "mode_off"),
    "toolkit": ("docker_config|engine_config|config_paths",),
}
COULD_NOT_LOOK = (*REASONS.values(), CRASHED)


def _status(area: str, findings: Sequence[Mapping[str, Any]]) -> str:
    statuses = {each["id"].partition(".")[2]: each["status"] for each in findings}
    for problem in (FAIL, WARN):
        if problem in statuses.values():
            return problem
    proven = all(any(statuses.get(name) == PASS for name in names.split("|")) for names in PROOF.get(area, statuses))
    return PASS if proven and not any(each["summary"] in COULD_NOT_LOOK for each in findings) else SKIP


def of(findings: Sequence[Mapping[str, Any]]) -> dict[str, str]:
    by_area = defaultdict(list)
    for finding in findings:
        by_area[finding["id"].partition(".")[0]].append(finding)
    return {area: _status(area, by_area[area]) for area in sorted(by_area)}
