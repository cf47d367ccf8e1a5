"""A concern's part of `gpunode show`."""

from __future__ import annotations

from typing import Any, Mapping, NamedTuple, Sequence


class Description(NamedTuple):
    """What a node has of a concern, whoever set it up."""

    lines: Sequence[str]  # for people
    facts: Any  # for --json; its keys are a stored format
    unseen: str = ""  # what these lack, and why


class Adoption(NamedTuple):
    """The variables with which a run leaves that as it is."""

    variables: Mapping[str, Any]
    comments: Sequence[str] = ()  # what they cannot say
