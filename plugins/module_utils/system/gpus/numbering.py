"""Several GPUs, named by their indexes in few words."""

from __future__ import annotations

import re
from itertools import groupby
from typing import Iterable


def gpu_range(indexes: Iterable[int]) -> str:
    """Such as "GPU 0" or "GPUs 0-3, 6"."""
    ordered = sorted(set(indexes))
    if not ordered:
        return "no GPU"
    runs = [[index for __, index in run] for __, run in groupby(enumerate(ordered), lambda pair: pair[1] - pair[0])]
    spans = (f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)
    return f"{'GPUs' if ordered[1:] else 'GPU'} {', '.join(spans)}"


def gpus_named(text: str) -> set[int]:
    """The indexes of the first such range in the text."""
    named = re.search(r"GPUs? ([0-9]+(?:(?:-|, )[0-9]+)*)", text)
    spans = (each.split("-") for each in named[1].split(", ")) if named else ()
    return {index for span in spans for index in range(int(span[0]), int(span[-1]) + 1)}
