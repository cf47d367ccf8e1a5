"""The user's answers, keep or remove, for the credentials that the seal cannot judge."""

from __future__ import annotations

from fnmatch import fnmatchcase
from typing import Any, Iterable, Sequence

from ..checks.finding import shortened
from ..errors import NodeError
from ..state.identity import Seal, Trace
from . import values

KEEP, REMOVE = "image_seal_keep_credentials", "image_seal_remove_credentials"
MOST_NAMED = 40


def answers(name: str, value: Any) -> list[str]:
    entries = values.items(value)
    if not all(each.startswith(("/", "~/", "*")) for each in entries):  # not quoted: it may be the secret itself
        raise NodeError(
            f"{name} has an entry that is not a path on the builder. Give paths or patterns that start with /, "
            "~/ or *, such as /root/.netrc or ~/.aws/*."
        )
    return entries


def _closeness(path: str, patterns: Sequence[str], homes: Sequence[str]) -> int:
    """The length of the longest pattern for this file or a directory above it; 0 for none."""
    spelt = [each for each in patterns if not each.startswith("~/")]
    spelt += [home + each[1:] for each in patterns if each.startswith("~/") for home in homes]
    fitting = (
        each for each in spelt if each == path or fnmatchcase(path, each) or fnmatchcase(path, f"{each.rstrip('/')}/*")
    )
    return max(map(len, fitting), default=0)


def decide(found: Iterable[Trace], seal: Seal, homes: Sequence[str]) -> tuple[list[Trace], list[Trace]]:
    """Those that stay, and those that go. Any other is a refusal."""
    kept, removed, unanswered = [], [], []
    for trace in found:
        keep = _closeness(trace.path, seal.keep_credentials, homes)
        remove = _closeness(trace.path, seal.remove_credentials, homes)
        if keep > remove:
            kept.append(trace)
        elif remove > keep:
            removed.append(trace)
        elif keep:
            raise NodeError(f"{trace.path} is in both {KEEP} and {REMOVE}. Take it out of one.")
        else:
            unanswered.append(f"{trace.path} ({trace.detail})")
    if unanswered:
        raise NodeError(
            f"These credentials would ship in the image: {', '.join(shortened(unanswered, MOST_NAMED))}. "
            f"Name each path in {REMOVE}, or in {KEEP} if everyone who gets the image may have it. "
            "A directory or a pattern such as ~/.aws/* answers for several."
        )
    return kept, removed
