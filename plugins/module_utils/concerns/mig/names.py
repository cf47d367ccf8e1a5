"""The names of MIG devices: 3g.20gb, 1g.5gb+me, and 1c.3g.20gb for a part of a GPU instance."""

from __future__ import annotations

import re
from collections import Counter
from typing import Iterable, Mapping

from ...base.errors import NodeError
from .catalog import COMPUTE_PROFILES
from .state import Instance

NAME = re.compile(r"(?:mig[ -])?(?:([1-7])c\.)?(([1-7])g\.[1-9][0-9]{0,3}gb(?:[+-][a-z][a-z.,]{0,20})?)")


def slices(profile: str) -> int:
    return int(profile.partition("g")[0])


def split(name: str) -> tuple[int, str]:
    """The slices of the compute instance, and the profile of the GPU instance around it."""
    found = NAME.fullmatch(name.strip().lower())
    part = int(found.group(1) or found.group(3)) if found else 0
    if not found or part > int(found.group(3)) or part not in COMPUTE_PROFILES:
        raise NodeError(
            f"{name[:60]!r} is not a MIG profile. They look like 3g.20gb, 1g.5gb+me or 1c.3g.20gb; "
            "`nvidia-smi mig -lgip` lists a GPU's."
        )
    return part, found.group(2)


def joined(part: int, profile: str) -> str:
    return profile if part == slices(profile) else f"{part}c.{profile}"


def without_suffix(name: str) -> str:
    return re.split("[+-]", name)[0]


def devices(instances: Iterable[Instance]) -> dict[str, int]:
    """Counts the devices by name. A GPU instance with no compute instance gets a name that no layout can ask for."""
    return dict(Counter(joined(part, each.profile) for each in instances for part in each.compute or (0,)))


def grouped(counts: Mapping[str, int]) -> list[tuple[str, tuple[int, ...]]]:
    """The fewest GPU instances that hold these devices: the profile of each, and its compute instances."""
    groups: list[tuple[str, list[int]]] = []
    for part, profile in sorted(map(split, Counter(counts).elements()), reverse=True):
        with_room = (parts for name, parts in groups if name == profile and sum(parts) + part <= slices(name))
        parts = next(with_room, None)
        if parts is None:
            groups.append((profile, [part]))
        else:
            parts.append(part)
    return [(profile, tuple(parts)) for profile, parts in groups]


def described(enabled: bool | None, counts: Mapping[str, int]) -> str:
    listed = ", ".join(f"{count} x {name}" for name, count in sorted(counts.items(), reverse=True))
    return (listed or "MIG on, with no device") if enabled else "MIG off"


def brief(enabled: bool | None, counts: Mapping[str, int]) -> str:
    """The same, for a line that is known to be about MIG."""
    return described(enabled, counts).replace("MIG ", "")
