"""MPS's config, from the role's variables and the module's options as people type them, and from the node."""

from __future__ import annotations

import re
from decimal import Decimal
from typing import Any

from ...base import values
from ...base.errors import NodeError
from ...base.frozen import field, frozen
from ...base.stored import Restorer
from ...node_state import State
from ...system.gpus import gpu_choice
from ...system.stored_config.catalog import MPS, config_path
from . import catalog

PREFIX = "nvidia_mps_"
NUMBER = r"([0-9]{1,9}(?:\.[0-9]{1,9})?)"
NO_LIMIT = ("", "none", "unlimited")
MIB = {"m": 1, "g": 1024}
# A socket's path has 107 bytes at most, with the daemon's longest name.
MAX_DIRECTORY = 80


@frozen
class MpsConfig:
    """What /etc/gpunode/mps.json holds."""

    gpus: tuple[str, ...] = ("all",)
    active_thread_percentage: float = 100.0
    pinned_memory_mib: dict[str, int] = field(default_factory=dict)  # by selector; 0 is no limit
    pipe_directory: str = catalog.USUAL_PIPE_DIRECTORY


def percentage(name: str, value: object) -> float:
    """A percentage to one decimal, as the daemon reports it. One below 1 is refused: somebody meant a fraction."""
    found = re.fullmatch(rf"{NUMBER} *%?", values.text(value) or "100")
    if not found or not 1 <= float(found[1]) <= 100:
        raise NodeError(f"{name} is {values.text(value)[:80]!r}, but must be a percentage from 1 to 100, such as 50.")
    return round(float(found[1]), 1)


def _mib(name: str, value: object) -> int:
    given = values.text(value)
    if given.lower() in NO_LIMIT:
        return 0
    found = re.fullmatch(rf"{NUMBER} *([mg])i?b?", given.lower())
    size = int(Decimal(found[1]) * MIB[found[2]]) if found else 0
    if not size:
        raise NodeError(f"{name} is {given[:80]!r}, but must be a size such as 10Gi or 10240M, or none.")
    return size


def memory(name: str, value: Any) -> dict[str, int]:
    """Selector -> MiB, from one size or from a mapping of GPUs to sizes."""
    if not isinstance(value, dict):
        return {gpu_choice.ALL: size} if (size := _mib(name, value)) else {}
    sizes: dict[str, int] = {}
    for key, each in value.items():
        size = _mib(f"{name} for {values.text(key)[:80]}", each)
        for selector in gpu_choice.selectors(name, values.text(key)):
            if sizes.setdefault(selector, size) != size:
                raise NodeError(f"{name} gives {selector} two different limits.")
    return dict(sorted(sizes.items()))


def _pipe_directory(name: str, value: object) -> str:
    expected = "an absolute path of letters, digits and ._+-"
    path = values.matching(name, values.text(value) or catalog.USUAL_PIPE_DIRECTORY, r"/[\w.+/-]*", expected)
    path = values.normal_path(path)
    if path.count("/") < 2 or path in catalog.SHARED_DIRECTORIES or len(path) > MAX_DIRECTORY:
        raise NodeError(
            f"{name} is {path[:100]!r}, but must be a directory of MPS's own, such as /run/nvidia-mps, "
            f"with {MAX_DIRECTORY} characters at most."
        )
    return path


def read_config(variables: dict[str, Any]) -> MpsConfig:
    def read(parse: Any, name: str) -> Any:
        return parse(PREFIX + name, variables[PREFIX + name])

    return MpsConfig(
        tuple(read(gpu_choice.selectors, "gpus")),
        read(percentage, "active_thread_percentage"),
        read(memory, "pinned_memory_limit"),
        read(_pipe_directory, "pipe_directory"),
    )


def restored(data: dict[str, Any]) -> MpsConfig:
    try:
        return Restorer().restore(MpsConfig, data)
    except ValueError as error:
        path = config_path(MPS)
        raise NodeError(f"{path} is damaged ({error}). Provision again to have it rewritten.") from error


def stored_config(state: State) -> MpsConfig:
    stored = state.parts.get(MPS)
    if not stored or not stored.config:
        missing = f"{config_path(MPS)} is missing. Provision with {PREFIX}enabled: true."
        raise NodeError(stored.error if stored and stored.error else missing)
    return restored(stored.config)


def options(threads: object, limit: Any) -> tuple[float | None, dict[str, int]]:
    """Reads the options of the module nvidia_mps. There, a limit that is left out stays, so `none` has to be said."""
    sizes = memory("pinned_memory_limit", limit)
    lifted = not sizes and limit is not None and not isinstance(limit, dict)
    share = None if threads is None else percentage("active_thread_percentage", threads)
    return share, {gpu_choice.ALL: 0} if lifted else sizes
