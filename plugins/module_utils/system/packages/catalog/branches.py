"""NVIDIA's driver branches, and the kernel modules that each has."""

from __future__ import annotations

from ...gpus.catalog.gpus import OPEN, PROPRIETARY

KNOWN = (535, 550, 570, 575, 580, 590, 595, 610, 615, 620)
DEFAULT = 580
# Newest first. An alias stands for the first that the GPUs and the source allow.
ALIASES = {"lts": (620, 580), "production": (595,)}
FIRST_OPEN, OPEN_BY_DEFAULT, OPEN_ONLY = 515, 560, 615


def since(first: int) -> tuple[int, ...]:
    return tuple(branch for branch in KNOWN if first <= branch)


def by_preference(branches: tuple[int, ...]) -> list[int]:
    """The default, then the supported branches from the oldest, then the rest from the newest."""
    supported = [DEFAULT, *sorted(branch for each in ALIASES.values() for branch in each)]
    return [branch for branch in dict.fromkeys((*supported, *sorted(branches, reverse=True))) if branch in branches]


def module_types(branch: int) -> tuple[str, ...]:
    """The module types of a branch, with its default first."""
    if branch < FIRST_OPEN:
        return (PROPRIETARY,)
    if branch >= OPEN_ONLY:
        return (OPEN,)
    return (OPEN, PROPRIETARY) if branch >= OPEN_BY_DEFAULT else (PROPRIETARY, OPEN)
