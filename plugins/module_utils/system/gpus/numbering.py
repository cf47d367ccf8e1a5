"""Several GPUs, named by their indexes in few words."""

from __future__ import annotations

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
