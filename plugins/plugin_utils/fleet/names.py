"""Many host names in little room."""

from __future__ import annotations

import re
from itertools import groupby
from typing import Iterable

NUMBER = re.compile(r"([0-9]{1,18})")
SHORTEST_RANGE = 3


def natural(name: str) -> list[int | str]:
    """A sort key that puts gpu2 before gpu10."""
    return [int(part) if index % 2 else part for index, part in enumerate(NUMBER.split(name))]


def _runs(numbers: list[str]) -> str:
    runs: list[list[str]] = []
    for number in numbers:
        if runs and number == str(int(runs[-1][-1]) + 1).zfill(len(runs[-1][0])):
            runs[-1].append(number)
        else:
            runs.append([number])
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else run[0] for run in runs)


def ranges(names: Iterable[str]) -> str:
    """The names as Slurm and pdsh write them, by the last number in each: gpu[01-04,17]."""
    listed: list[str] = []
    parts = (NUMBER.split(name) for name in sorted(names, key=natural))
    for (before, after, _numbered), group in groupby(parts, lambda each: ("".join(each[:-2]), each[-1], len(each) > 1)):
        alike = list(group)
        if len(alike) < SHORTEST_RANGE:
            listed += map("".join, alike)
        else:
            listed.append(f"{before}[{_runs([each[-2] for each in alike])}]{after}")
    return ", ".join(listed)
