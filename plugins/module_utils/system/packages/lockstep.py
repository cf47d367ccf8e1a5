"""The choice of a version for packages that must all have the same one: the toolkit's, or DCGM's."""

from __future__ import annotations

import re
from typing import Callable, Mapping, Sequence

from ...base.errors import NodeError
from .catalog.family import version_key
from .transactions import Offer, Transaction

LATEST = "latest"


def suits(version: str, asked: str) -> bool:
    """Whether a package's version is the one asked for, apart from its epoch and revision, and no release candidate."""
    plain = re.sub(r"^\d+:", "", version)
    return asked in ("", LATEST, plain, plain.partition("-")[0]) and "~" not in version


def whole_versions(names: Sequence[str], offers: Sequence[Offer], installed: Mapping[str, str]) -> list[str]:
    """The versions that all these packages have, oldest first. What is installed counts as on offer."""
    known = {*((each.name, each.version) for each in offers), *installed.items()}
    return sorted({each for __, each in known if all((name, each) in known for name in names)}, key=version_key)


def choose(
    names: Sequence[str],
    offers: Sequence[Offer],
    have: Mapping[str, str],
    fits: Callable[[str], bool],
    preferred: str | None,
    refusal: str,
) -> Transaction:
    """Installs the preferred version if it fits and has every package, else the newest that does."""
    whole = whole_versions(names, offers, have)
    fitting = list(filter(fits, whole))
    if not fitting:
        raise NodeError(f"{refusal} On offer: {', '.join(whole[:-9:-1]) or 'none'}.")
    version = preferred if preferred and preferred in fitting else fitting[-1]
    # All are named, or apt would fetch the newest for those that are not.
    moves = any(have.get(name) != version for name in names)
    return Transaction(version, install=tuple((name, version) for name in names) if moves else ())
