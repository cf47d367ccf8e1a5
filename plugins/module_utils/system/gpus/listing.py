"""What nvidia-smi's GPUs have, with those that are alike folded together."""

from __future__ import annotations

from typing import Mapping, TypeVar

from .numbering import gpu_range

T = TypeVar("T")


def alike(by_index: Mapping[int, T]) -> list[tuple[T, list[int]]]:
    """Each value, with the indexes of the GPUs that have it."""
    values = list(by_index.values())
    distinct = (value for place, value in enumerate(values) if value not in values[:place])
    return [(value, [index for index, each in by_index.items() if each == value]) for value in distinct]


def folded(by_index: Mapping[int, str]) -> list[str]:
    """Such as "GPUs 0-6: on" and "GPU 7: off". A GPU with no text is left out."""
    return [f"{gpu_range(indexes)}: {text}" for text, indexes in alike(by_index) if text]
