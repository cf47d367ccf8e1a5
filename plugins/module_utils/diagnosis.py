"""The result of `doctor_info`."""

from __future__ import annotations

from typing import Any

from . import summary
from .checks import causes, doctor
from .checks.finding import report
from .facts import as_facts
from .host import Host
from .plans import values
from .probes import examination


def diagnose(
    host: Host, driver_root: str, image: bool, cuda: bool = True, facts: bool = True, cuda_kernel: bool | None = None
) -> dict[str, Any]:
    state = examination.examine(host, values.driver_root(driver_root) or None, image, cuda, cuda_kernel)
    findings = doctor.diagnose(state, image)
    reasons = summary.reboot_reasons(state, image)
    return {
        **report(causes.arranged(findings)),
        "node": summary.traits(state),
        "reboot_reasons": reasons or [],
        "blocking": [finding.id for finding in doctor.blocking(state, image, bool(reasons))],
        "summary": summary.describe(state, findings, reasons),
        **({"ansible_facts": {"gpunode": as_facts(state)}} if facts else {}),
    }
