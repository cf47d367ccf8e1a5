"""Recognises a run that is one of many, each with a part of the fleet and a canary, batches and budget of its own."""

from __future__ import annotations

import platform
import re
from typing import Any, Mapping

# ansible-pull limits the run to the machine's own names, between these two.
PULL_LIMIT = re.compile(r"localhost,(.+),127\.0\.0\.1")
PULLED = (
    "Run this playbook from one controller, and not under ansible-pull. "
    "Each node would be its own canary, and all could be out of service at once."
)
SLICED = (
    "This job looks like one slice of several. Each would have its own canary, batches and failure budget, "
    "and a failure in one would not stop the others. Set the job template's slices to 1. "
    "If it is not sliced, give the workflow another name than the job template's."
)


def refusal(variables: Mapping[str, Any]) -> str:
    """Why this run must not roll anything out. Empty if it may."""
    # AWX passes no slice number. It runs the slices as a workflow job, which it names after their job template.
    workflow = variables.get("awx_workflow_job_name")
    if workflow and workflow == variables.get("awx_job_template_name"):
        return SLICED
    limit = PULL_LIMIT.fullmatch(variables.get("ansible_limit") or "")
    return PULLED if limit and platform.node() in limit[1].split(",") else ""
