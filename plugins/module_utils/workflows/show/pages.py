"""The three forms in which `gpunode show` prints a node."""

from __future__ import annotations

import textwrap
from typing import Any, Mapping

from ...base.redact import scrubbed
from ...base.report import CONTROL
from ...base.shown import Adoption, Description
from ...registry.concerns import CONCERNS
from . import gpus, yaml_text

SCHEMA = 1
LABEL_WIDTH, COMMENT_WIDTH = 14, 110
HEADER = "# For this node's host_vars. Read the plan of `provision --check` before the first run."


def _label(name: str) -> str:
    labels = {gpus.NAME: gpus.LABEL, **{each.name: each.summary_label for each in CONCERNS}}
    return labels[name] or name


def as_text(described: Mapping[str, Description]) -> list[str]:
    lines = []
    for name, each in described.items():
        said = [*each.lines, *([f"Not seen: {each.unseen}"] if each.unseen else [])]
        for number, line in enumerate(said):
            lines.append(("" if number else f"{_label(name)}:").ljust(LABEL_WIDTH) + CONTROL.sub(" ", scrubbed(line)))
    return lines


def as_data(described: Mapping[str, Description]) -> dict[str, Any]:
    return {
        "schema": SCHEMA,
        **{name: each.facts for name, each in described.items()},
        "not_seen": {name: scrubbed(each.unseen) for name, each in described.items() if each.unseen},
    }


def _comment(text: str) -> list[str]:
    wrapped = textwrap.wrap(scrubbed(text), COMMENT_WIDTH, break_long_words=False, break_on_hyphens=False)
    return [yaml_text.comment(line) for line in wrapped]


def as_variables(adopted: Mapping[str, Adoption], unseen: Mapping[str, str]) -> list[str]:
    lines = [HEADER]
    for name in (each.name for each in CONCERNS):
        variables, comments = adopted.get(name, Adoption({}))
        if name in unseen:
            comments = [f"Not seen, so there are no variables for it: {unseen[name]}"]
        if variables or comments:
            lines += ["", f"# {_label(name)}", *(line for each in comments for line in _comment(each))]
            lines += yaml_text.mapping(variables)
    return lines
