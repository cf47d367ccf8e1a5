"""Ends the run of a node that the doctor has examined."""

from __future__ import annotations

import textwrap
from typing import Any, Mapping, Sequence

from ..module_utils.base.report import page, terms
from . import run_result, run_text
from .run_log import RunLog

INDENT = " " * 14


def _with_kept(summary: Sequence[str], kept: Sequence[str]) -> list[str]:
    text = f"from earlier runs, and not in this inventory: {'; '.join(kept)}"
    first, *more = textwrap.wrap(text, run_text.WIDTH - len(INDENT), break_long_words=False, break_on_hyphens=False)
    rows = page({"Kept": first}, [INDENT + line for line in more]) if kept else []
    at = next(index for index, line in enumerate(summary) if line.startswith(("Reboot:", "Checks:")))
    return [*summary[:at], *rows, *summary[at:]]


def verified(
    log: RunLog, doctor: Mapping[str, Any], kept: Sequence[str], check_mode: bool
) -> tuple[list[str], dict[str, Any]]:
    """Logs the end. Returns the summary, and the fact `gpunode_result`."""
    waived = [f"{each['id']}: {terms(each['waiver'])}" for each in doctor["findings"] if "waiver" in each]
    log.add(end={"skip": "", "blocking": doctor["blocking"], "waived": waived})
    reasons = None if check_mode else doctor["reboot_reasons"]
    return _with_kept(doctor["summary"], kept), run_result.as_fact(log.actions(), doctor["status"], reasons)
