"""What is asked of gres.conf, cleaned and checked."""

from __future__ import annotations

import posixpath
from dataclasses import fields
from typing import Any, Mapping

from ...base import values
from ...base.errors import NodeError
from ...base.frozen import frozen

PREFIX = "slurm_gres_"
AUTO, NONE, SOCKET, NUMA = "auto", "none", "socket", "numa"
FAIL, REPLACE = "fail", "replace"
WHOLE_GPU = 100


@frozen
class GresConfig:
    path: str = ""  # empty for the file beside slurm.conf
    type: str = AUTO
    cores: str = AUTO
    mps: int = 0  # shares of each whole GPU
    on_conflict: str = FAIL


def _word(value: object) -> str:
    """The value as typed, but with none for off and auto for on, of which YAML makes booleans."""
    typed = values.text(value)
    if typed.lower() in values.SWITCH:
        return NONE if values.SWITCH[typed.lower()] is False else AUTO
    return NONE if typed.lower() == NONE else typed


def _shares(name: str, value: object) -> int:
    typed = values.text(value).lower()
    if not typed.isdigit() and typed in values.SWITCH and typed != AUTO:
        return WHOLE_GPU if values.SWITCH[typed] else 0
    return int(values.matching(name, typed, "[0-9]{1,5}", f"true, false, or the shares of a GPU, such as {WHOLE_GPU}"))


def read_config(given: Mapping[str, Any], prefix: str = "") -> GresConfig:
    typed = {each.name: given.get(prefix + each.name, each.default) for each in fields(GresConfig)}
    path = values.matching(f"{prefix}path", typed["path"], r"(/[\w.+/-]*\w)?", "the absolute path of a file")
    if posixpath.basename(path) == "slurm.conf":
        raise NodeError(f"{prefix}path is {path}, which is Slurm's main file. Name gres.conf.")
    # Slurm reads a type that starts with a digit as a count.
    name = "auto, none, or a name of letters, digits and ._- that starts with a letter"
    return GresConfig(
        path=values.normal_path(path),
        type=values.matching(f"{prefix}type", _word(typed["type"]), r"[A-Za-z][\w.-]{0,63}", name),
        cores=values.choice(f"{prefix}cores", _word(typed["cores"]), (AUTO, SOCKET, NUMA, NONE)),
        mps=_shares(f"{prefix}mps", typed["mps"]),
        on_conflict=values.choice(f"{prefix}on_conflict", typed["on_conflict"], (FAIL, REPLACE)),
    )


def normalized(name: str, value: object) -> object:
    """One option's value in its one spelling."""
    return getattr(read_config({name: value}), name)
